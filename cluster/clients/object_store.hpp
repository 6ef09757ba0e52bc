#pragma once

#include "base/async.hpp"

namespace airlock::cluster {

/// S3, as a seam. Objects are small enough to hold in memory, and a read sees every earlier write.
///
/// For the I/O thread only. Every call has a deadline. If the store does not answer it throws
/// `service_unavailable`, and a write may then have been made, or may still be.
class ObjectStore {
 public:
  virtual ~ObjectStore() = default;

  virtual Task<void> put(std::string name, std::string bytes) = 0;
  /// Empty if there is none. Throws `failed_precondition` unless it matches the digest that was
  /// stored with it.
  virtual Task<std::optional<std::string>> get(std::string name) = 0;
  /// Whole names, in order.
  virtual Task<std::vector<std::string>> list(std::string prefix) = 0;
  /// It need not exist.
  virtual Task<void> remove(std::string name) = 0;
};

}  // namespace airlock::cluster
