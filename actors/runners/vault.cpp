#include "actors/runners/vault.hpp"

#include <spdlog/spdlog.h>

#include "base/crypto.hpp"
#include "base/sealing.hpp"
#include "events/log/json_file.hpp"

namespace airlock {
namespace {

// Spelled out, since a new field in one of these types must not make old values unreadable.
std::string sealing_context(const Secret& secret) {
  const SecretBinding& binding = secret.current.binding;
  Json parts{secret.tenant, secret.name, secret.is_randomized, secret.current.id, binding.header};
  for (const Destination& host : binding.hosts) parts.push_back(spelling_of(host));
  return to_text(parts);
}

}  // namespace

Vault::Vault(std::string_view server_key, const SecretStore& files)
    : key_(hmac_sha256(server_key, "vault\n")),
      placeholder_key_(hmac_sha256(server_key, "randomized placeholder\n")),
      files_(files) {}

std::string Vault::seal(const Secret& secret, const std::string& value,
                        const Json& metadata) const {
  return airlock::seal(key_, sealing_context(secret),
                       to_text({{"value", value}, {"metadata", metadata}}));
}

void Vault::remember(const Secret& secret) {
  const std::string name = folded_secret_name(secret.name);
  TenantSecrets& secrets = tenants_[secret.tenant];
  secrets.erase(name);
  if (secret.exists()) {
    OpenSecret& open = secrets[name];
    open.secret = secret;
    const std::string digits = to_hex(hmac_sha256(placeholder_key_, secret.public_id));
    open.e2b_placeholder = secret.is_randomized
                               ? std::string(e2b_randomized_start) + digits.substr(0, 32) + '}'
                               : std::string(e2b_placeholder_start) + name + '}';
    if (const auto plain = unseal(key_, sealing_context(secret), secret.sealed)) {
      const Json content = Json::parse(*plain);
      open.value = content.at("value").get<std::string>();
      open.metadata = content.at("metadata");
    } else {
      spdlog::error("the secret {} of the tenant {} cannot be read; set it again", secret.name,
                    secret.tenant);
    }
  }
  on_change(secret.tenant);
}

const TenantSecrets& Vault::secrets_of(const std::string& tenant) const {
  static const TenantSecrets none;
  const auto found = tenants_.find(tenant);
  return found == tenants_.end() ? none : found->second;
}

void Vault::write(const std::string& sandbox, const std::string& id,
                  const PrivateNetwork& settings) const {
  files_.put(sandbox, id, {{"sealed", airlock::seal(key_, id, to_text(settings))}});
}

Vault::SharedNetwork Vault::read(const std::string& sandbox, const std::string& id) const {
  const std::optional<std::string> plain = unseal(key_, id, files_.get(sandbox, id)["sealed"]);
  if (!plain) throw damaged_file(Path("secrets") / sandbox / id);
  return std::make_shared<PrivateNetwork>(Json::parse(*plain).get<PrivateNetwork>());
}

Vault::SharedNetwork Vault::offer(const std::string& id, PrivateNetwork settings) {
  std::erase_if(offers_, [](const auto& entry) { return entry.second.expired(); });
  SharedNetwork shared = std::make_shared<PrivateNetwork>(std::move(settings));
  offers_[id] = shared;
  return shared;
}

Vault::SharedNetwork Vault::offered(const std::string& id) const {
  const auto found = offers_.find(id);
  const SharedNetwork settings = found == offers_.end() ? nullptr : found->second.lock();
  // A copy, so that the offer ends with its request.
  return settings ? std::make_shared<PrivateNetwork>(*settings) : nullptr;
}

}  // namespace airlock
