#pragma once

#include <map>
#include <shared_mutex>
#include <string>

#include "base/files.hpp"
#include "events/sandbox_spec.hpp"

namespace airlock {

/// Environment values, which the log must not hold because it never forgets. Each owner, a sandbox
/// or one of its sessions, has a file; a snapshot counts as a sandbox. Any thread may call any
/// method; calls wait for the disk.
class SecretStore {
 public:
  explicit SecretStore(Path folder) : folder_(std::move(folder)) {}

  /// Call it before the event that names the values.
  void put(const std::string& sandbox, const std::string& owner, const Environment& values) const;
  [[nodiscard]] bool has(const std::string& sandbox, const std::string& owner) const;
  /// If the owner's file is missing or damaged, throws an error for which is_damaged_file() holds.
  [[nodiscard]] Environment get(const std::string& sandbox, const std::string& owner) const;
  void erase(const std::string& sandbox, const std::string& owner) const;
  void erase_all_of(const std::string& sandbox) const;
  [[nodiscard]] std::vector<std::string> sandboxes() const;

 private:
  Path folder_;
  mutable std::shared_mutex erasing_;  ///< Keeps a sandbox's folder from going under a writer.
};

}  // namespace airlock
