#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace airlock {

/// Puts `***` in place of the credentials in URLs, and of the password in input for git's
/// credential helper.
std::string mask_passwords(std::string_view text);

/// Applies mask_passwords() to each of a command's arguments.
std::vector<std::string> mask_arguments(const std::vector<std::string>& argv);

}  // namespace airlock
