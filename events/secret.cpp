#include "events/secret.hpp"

#include <boost/algorithm/string/case_conv.hpp>

#include "base/crypto.hpp"
#include "events/ids.hpp"

namespace airlock {
namespace {

std::string digits_of_secret(const std::string& tenant, const std::string& name) {
  return to_hex(sha256(tenant + '\n' + folded_secret_name(name))).substr(0, 32);
}

}  // namespace

std::string folded_secret_name(std::string_view name) {
  return boost::to_lower_copy(std::string(name), std::locale::classic());
}

std::string stream_of(const Secret& secret) {
  return id_from_hex_digits(secret_stream_prefix, digits_of_secret(secret.tenant, secret.name))
      .value();
}

void evolve(Secret& secret, const Secret::Fact& fact, Instant at) {
  if (const auto* set = std::get_if<SecretSet>(&fact)) {
    secret = {secret.id,          set->tenant,     set->name,    set->public_id,
              set->is_randomized, set->created_at, set->current, secret.references};
  } else if (const auto* added = std::get_if<SecretReferenceAdded>(&fact)) {
    secret.references.push_back(added->reference);
  } else if (const auto* removed = std::get_if<SecretReferenceRemoved>(&fact)) {
    std::erase_if(secret.references, [&](const auto& one) { return one.id == removed->reference; });
  } else {
    secret = secret.deleted();
  }
  secret.changed_at = at;
}

std::string placeholder_of(const std::string& tenant, const std::string& name) {
  return "airlock_secret_" + digits_of_secret(tenant, name);
}

}  // namespace airlock
