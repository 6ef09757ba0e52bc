#pragma once

#include "events/access.hpp"
#include "events/log/data_directory.hpp"

namespace airlock {

struct RevocationMark {
  std::string token;
  bool of_descendants = false;
};

/// What lies beside the log about tenants and tokens. Calls wait for the disk.
class AccessFiles {
 public:
  explicit AccessFiles(const DataDirectory& data)
      : old_folder_(data.access()),
        marks_(data.root() / "revoked"),
        given_(data.root() / "given-token.json") {}

  /// Read the tenant and token files of Airlock 0.1.0. A damaged one is logged and skipped.
  [[nodiscard]] std::vector<std::string> tenant_names() const;
  [[nodiscard]] std::optional<Tenant> read_tenant(const std::string& name) const;
  [[nodiscard]] std::vector<ApiToken> tokens() const;
  [[nodiscard]] Path of_tenant(const std::string& name) const;
  [[nodiscard]] Path of_token(const std::string& id) const;
  /// Removes one of those files, and its folders once they are empty.
  void remove(const Path& file) const;

  /// An empty file for each revocation, so that damage to the log brings no token back.
  void mark_revocations(const ApiToken& token) const;
  [[nodiscard]] std::vector<RevocationMark> revocation_marks() const;

  /// Since when the given token has had this digest: `now` if it had another, or if that is
  /// unknown.
  [[nodiscard]] Instant first_use_of(const std::string& digest, Instant now) const;

 private:
  Path old_folder_;
  Path marks_;
  Path given_;
};

}  // namespace airlock
