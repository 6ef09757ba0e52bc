#pragma once

#include <set>

#include "actors/runners/services.hpp"

namespace airlock {

/// Makes the programs of one incarnation of a guest trust the gateway's certificate authority. It
/// uses only file tools that every agent has, and writes only what the guest lacks.
class GuestTrust {
 public:
  GuestTrust(const Services& services, const Sandbox& sandbox, std::string certificate);

  [[nodiscard]] const std::string& incarnation() const { return incarnation_; }
  [[nodiscard]] const std::string& certificate() const { return certificate_; }

  /// Adds the authority to the guest's bundles and to the files that a command's `variables` name,
  /// and sets the variables that are missing. Throws only `link_lost`, and logs other failures.
  Task<void> provide(std::shared_ptr<Guest> guest, Environment& variables);

 private:
  Task<void> install(Guest& guest);
  /// Keeps the authority through sudo, and through a rebuild of the bundles.
  Task<void> write_configuration(Guest& guest) const;
  Task<void> extend_users_files(Guest& guest, Environment variables);
  /// Appends the authority to a file that holds `text`. False if the file still lacks it.
  Task<bool> extend(Guest& guest, std::string path, std::string text) const;
  [[nodiscard]] bool is_in(const std::string& text) const;

  const Services& services_;
  std::string sandbox_;
  std::string incarnation_;
  std::string certificate_;
  bool is_build_;
  Semaphore turn_;
  Environment image_variables_;
  Environment defaults_;  ///< Empty until install() has succeeded.
  std::set<std::string> extended_;
};

/// The authorities that the gateway itself trusts. It waits for the disk.
std::string roots_of_host();

}  // namespace airlock
