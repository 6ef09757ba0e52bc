#pragma once

#include "base/async.hpp"
#include "events/secret.hpp"
#include "service/caller.hpp"
#include "service/request_context.hpp"

namespace airlock {

class VaultStore;

/// All that a client may learn of a secret.
struct SecretView {
  Secret secret;  ///< Without `sealed`.
  bool is_readable = true;
  Json metadata;
  std::string e2b_placeholder;
};

struct SecretChange {
  enum class Expect { either, absent, present };

  std::string name;
  std::string value;
  Expect expect = Expect::either;
  std::optional<SecretBinding> binding;  ///< Empty: the one that it has.
  std::optional<Json> metadata;          ///< Empty: what it has.
  bool is_randomized = false;            ///< Only a new secret takes it.
};

/// What clients can do with their tenant's secrets. Refusals are thrown. Every gateway of this node
/// has been told of a change when its request returns.
class SecretRequests {
 public:
  static constexpr std::size_t secrets_max = 256;
  static constexpr std::size_t value_bytes_max = 8192;
  static constexpr std::size_t references_max = 64;  ///< Of one secret.

  SecretRequests(const RequestContext& context, VaultStore& store)
      : context_(context), store_(store) {}

  /// By name.
  [[nodiscard]] std::vector<SecretView> list(const Caller& caller) const;
  /// This and remove() take a name or a public id.
  [[nodiscard]] SecretView get(const Caller& caller, const std::string& name) const;
  Task<SecretView> set(Caller caller, SecretChange change) const;
  Task<void> remove(Caller caller, std::string name) const;

  /// Returns the reference's id, which is the same for a repeat of `request_id`.
  Task<std::string> add_reference(Caller caller, std::string name, std::string request_id,
                                  std::string scoped_key) const;
  /// Throws `failed_precondition` while a sandbox or a template has a rule with it.
  Task<void> remove_reference(Caller caller, std::string reference) const;

 private:
  [[nodiscard]] Secret draft(const Caller& caller, const SecretChange& change) const;
  Task<void> require_unused(Caller caller, std::string reference) const;

  RequestContext context_;
  VaultStore& store_;
};

/// Throws `invalid_request` unless a secret may have this name.
void require_secret_name(const std::string& name);

}  // namespace airlock
