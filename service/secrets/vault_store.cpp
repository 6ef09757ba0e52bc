#include "service/secrets/vault_store.hpp"

#include <set>

#include "actors/runners/vault.hpp"
#include "events/log/json_file.hpp"
#include "projections/views.hpp"

namespace airlock {
namespace {

constexpr int vault_file_version = 1;

/// Empty if the file is missing or damaged.
std::string read_sealed_value(const Path& file) {
  std::string sealed;
  try {
    read_json_file(file, vault_file_version,
                   [&](const Json& stored) { stored.at("sealed").get_to(sealed); });
  } catch (const Failure& failure) {
    if (!is_damaged_file(failure.error())) throw;
  }
  return sealed;
}

}  // namespace

VaultStore::VaultStore(const Runtime& runtime, DataDirectory data, Entities& entities, Vault& vault)
    : runtime_(runtime),
      data_(std::move(data)),
      entities_(runtime, entities,
                {[&vault](const Secret& secret) { vault.remember(secret); },
                 std::bind_front(&VaultStore::write_value, this),
                 std::bind_front(&VaultStore::remove_old_values, this)}) {}

void VaultStore::load(const Views& views) {
  std::set<std::string> needed;
  for (Secret& secret : views.all<Secret>(secret_stream_prefix)) {
    if (secret.exists()) {
      const std::string& name = *needed.insert(secret.current.id).first;
      secret.sealed = read_sealed_value(data_.vault() / name);
      files_[secret.id][name] = !secret.sealed.empty();
    }
    entities_.remember(std::move(secret));
  }
  // A crash leaves the file of a value that was replaced, or that was never acknowledged.
  const bool has_lost_events = exists(data_.repair_mark());
  for (const std::string& name : list_folder(data_.vault())) {
    if (needed.contains(name)) continue;
    if (has_lost_events) std::ignore = data_.set_aside(data_.vault() / name, runtime_.clock.now());
    remove_path(data_.vault() / name);
  }
}

std::vector<Secret> VaultStore::all() const {
  std::vector<Secret> secrets;
  for (const auto& [id, secret] : entities_.all()) {
    if (secret.exists()) secrets.push_back(secret);
  }
  return secrets;
}

Task<void> VaultStore::write_value(const Secret& secret) {
  if (secret.sealed.empty() || files_[secret.id][secret.current.id]) co_return;
  co_await blocking(runtime_.pool, [&] {
    make_folder(data_.vault());
    write_json_file(data_.vault() / secret.current.id,
                    {{"version", vault_file_version}, {"sealed", secret.sealed}});
  });
  files_[secret.id][secret.current.id] = true;
}

Task<void> VaultStore::remove_old_values(const Secret& secret) {
  for (const auto& [name, is_intact] : std::map(files_[secret.id])) {
    if (name == secret.current.id) continue;
    files_[secret.id].erase(name);
    const Path file = data_.vault() / name;
    // The change has been made, and the next start removes what is left.
    co_await error_from(blocking(runtime_.pool, [&] { remove_path(file); }));
  }
}

}  // namespace airlock
