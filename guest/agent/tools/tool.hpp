#pragma once

#include <functional>
#include <map>
#include <nlohmann/json.hpp>

#include "guest/agent/account.hpp"

namespace airlock::guest {

/// What a tool works with. It runs in a process of its own, as the user that the request names,
/// or as root on that user's behalf.
/// If the host gives up, the tool is killed, so the end of `pipe` always means that all has come.
/// A tool whose request has a `once` is no longer killed after that end.
struct Tool {
  const nlohmann::json& request;
  const Account& account;
  int pipe;  ///< A socket to and from the host, which blocks.
  int disk;  ///< The top of the ext4 disk, with the overlay's `upper` in it. Only for root.
  /// Tells the host that the work has begun well. At most once.
  std::function<void(const nlohmann::json&)> announce;
  /// It has root's permissions, and `account` only decides where paths start and who owns new
  /// files.
  bool on_behalf = false;
};

/// Returns a small result, or throws.
using ToolFunction = nlohmann::json (*)(const Tool&);
using ToolTable = std::map<std::string, ToolFunction>;

ToolTable file_tools();
ToolTable image_tools();
/// These run on their user's behalf.
ToolTable root_file_tools();

}  // namespace airlock::guest
