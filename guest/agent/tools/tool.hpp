#pragma once

#include <functional>
#include <map>
#include <nlohmann/json.hpp>

#include "guest/agent/account.hpp"

namespace airlock::guest {

/// The context of a tool: a function that the host calls over a pipe, such as a file operation. It
/// runs in its own process, as the request's user or as root on that user's behalf. If the host
/// gives up, the tool is killed, so the end of `pipe` always means that all input has come. A tool
/// whose request has a `once` is no longer killed after that end.
struct Tool {
  const nlohmann::json& request;
  const Account& account;
  int pipe;  ///< A socket to and from the host, which blocks.
  int disk;  ///< The top of the ext4 disk, with the overlay's `upper` in it. Only for root.
  /// Tells the host that the work has begun well. At most once.
  std::function<void(const nlohmann::json&)> announce;
  /// If set, the tool has root's permissions, and `account` only decides where relative paths start
  /// and who owns new files.
  bool on_behalf = false;
};

/// A tool. It returns a small JSON result, or throws.
using ToolFunction = nlohmann::json (*)(const Tool&);
using ToolTable = std::map<std::string, ToolFunction>;

ToolTable file_tools();
ToolTable image_tools();
ToolTable volume_tools();
/// The file tools that run as root, with Tool::on_behalf set.
ToolTable root_file_tools();

}  // namespace airlock::guest
