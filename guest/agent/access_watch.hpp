#pragma once

#include <string>

#include "guest/agent/posix.hpp"

namespace airlock::guest {

/// Tells whether anyone has opened, made or changed anything in one folder.
class AccessWatch {
 public:
  AccessWatch();

  /// Starts watching `folder`, and stops watching the previous one.
  void watch(const std::string& folder);
  /// Whether the folder is untouched since watch(). False also if it could not be watched.
  bool is_untouched() const;

 private:
  Descriptor notices_;
  int watch_ = -1;
};

}  // namespace airlock::guest
