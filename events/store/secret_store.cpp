#include "events/store/secret_store.hpp"

#include <mutex>

#include "events/support/untrusted_json.hpp"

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
  replace_file(folder_ / sandbox / owner,
               to_text({{"version", secrets_format_version}, {"env", values}}));
}

Environment SecretStore::get(const std::string& sandbox, const std::string& owner) const {
  const std::optional<std::string> text = read_file(folder_ / sandbox / owner);
  if (!text) throw Failure(Errc::conflict, "the environment of " + owner + " has been erased");
  // This parser's errors quote none of the text.
  const Json stored = parse_untrusted_json(*text);
  require_known_version("a stored environment", stored.at("version"), secrets_format_version);
  return stored.at("env");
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
