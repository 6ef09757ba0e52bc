#pragma once

#include <string>
#include <vector>

#include "guest/agent/account.hpp"
#include "guest/protocol/image_settings.hpp"
#include "guest/protocol/messages.hpp"

namespace airlock::guest {

/// A Run request with every default filled in.
struct Invocation {
  Account account;
  std::string directory;
  std::vector<std::string> arguments;
  std::vector<std::string> environment;    ///< As NAME=value.
  std::vector<std::string> program_paths;  ///< Where the program may be, best first.
};

/// Requires a non-empty argv. Throws Refused for what no process could be given.
Invocation resolve_invocation(const protocol::Run& run);

protocol::ImageSettings read_image_settings();

}  // namespace airlock::guest
