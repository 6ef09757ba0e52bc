#include "events/log/secret_store.hpp"

#include <mutex>

#include "events/log/json_file.hpp"

namespace airlock {
namespace {

constexpr int secrets_format_version = 1;

}  // namespace

bool SecretStore::has(const std::string& sandbox, const std::string& owner) const {
  return exists(folder_ / sandbox / owner);
}

void SecretStore::put(const std::string& sandbox, const std::string& owner,
                      const Environment& values) const {
  const std::shared_lock lock(erasing_);
  make_folder(folder_ / sandbox);
  write_json_file(folder_ / sandbox / owner,
                  {{"version", secrets_format_version}, {"env", values}});
}

Environment SecretStore::get(const std::string& sandbox, const std::string& owner) const {
  const Path file = folder_ / sandbox / owner;
  Environment values;
  const auto decode = [&](const Json& stored) { values = stored.at("env").get<Environment>(); };
  if (read_json_file(file, secrets_format_version, decode)) return values;
  throw Failure(
      Errc::conflict,
      "the environment of " + owner + " has been erased: " + file.string() + " is missing",
      damaged_file(file).error().details);
}

void SecretStore::erase(const std::string& sandbox, const std::string& owner) const {
  const std::shared_lock lock(erasing_);
  remove_path(folder_ / sandbox / owner);
}

void SecretStore::erase_all_of(const std::string& sandbox) const {
  if (!exists(folder_ / sandbox)) return;
  const std::unique_lock lock(erasing_);
  remove_path(folder_ / sandbox);
}

std::vector<std::string> SecretStore::sandboxes() const { return list_folder(folder_); }

}  // namespace airlock
