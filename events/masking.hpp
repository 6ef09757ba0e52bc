#pragma once

#include <string>
#include <string_view>

namespace airlock {

/// Puts `***` in place of the credentials in URLs, and of the password in input for git's
/// credential helper.
std::string mask_passwords(std::string_view text);

}  // namespace airlock
