#pragma once

#include <string>
#include <system_error>

namespace airlock::jail {

/// Passes a system call's result on, or throws "cannot ACTION" with the reason in errno.
inline int check(long result, const std::string& action) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), "cannot " + action);
  return static_cast<int>(result);
}

}  // namespace airlock::jail
