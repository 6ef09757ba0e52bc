#pragma once

#include <string>

#include "guest/agent/posix.hpp"

namespace airlock::guest {

/// Tells whether anyone has opened, made or changed anything in one folder.
class AccessWatch {
 public:
  AccessWatch();

  /// In place of the last folder.
  void watch(const std::string& folder);
  /// False also if the folder could not be watched.
  bool is_untouched() const;

 private:
  Descriptor notices_;
  int watch_ = -1;
};

}  // namespace airlock::guest
