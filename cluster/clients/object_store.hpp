#pragma once

#include "base/async.hpp"

namespace airlock::cluster {

/// The interface to S3. Objects fit in memory, and a read sees every earlier write.
///
/// For the I/O thread only. Every call has a deadline. If the store does not answer, the call
/// throws `service_unavailable`; a write may have been made, or may yet be.
class ObjectStore {
 public:
  virtual ~ObjectStore() = default;

  /// The object as the store's own tools name it, for a person.
  [[nodiscard]] virtual std::string address_of(const std::string& name) const = 0;

  virtual Task<void> put(std::string name, std::string bytes) = 0;
  /// Returns nothing if there is no such object. Throws `failed_precondition` if the object does
  /// not match the digest that was stored with it.
  virtual Task<std::optional<std::string>> get(std::string name) = 0;
  /// The full names of the objects with this prefix, sorted.
  virtual Task<std::vector<std::string>> list(std::string prefix) = 0;
  /// Succeeds if the object does not exist.
  virtual Task<void> remove(std::string name) = 0;
};

}  // namespace airlock::cluster
