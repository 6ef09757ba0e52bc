#include "events/store/access_store.hpp"

namespace airlock {
namespace {

constexpr int access_format_version = 1;
constexpr const char* access_extension = ".json";

template <class Item>
std::vector<Item> read_access_files(const Path& folder) {
  std::vector<Item> items;
  for (const std::string& name : list_folder(folder)) {
    if (!name.ends_with(access_extension)) continue;
    const Path file = folder / name;
    const Json stored = Json::parse(read_file(file).value_or(""), nullptr, false);
    if (!stored.is_object()) {
      throw Failure(Errc::failed_precondition, file.string() + " is damaged; restore or remove it");
    }
    require_known_version(file, stored.value("version", 0), access_format_version);
    items.push_back(stored.get<Item>());
  }
  return items;
}

void write_access_file(const Path& folder, const std::string& name, Json content) {
  content["version"] = access_format_version;
  make_folder(folder);
  replace_file(folder / (name + access_extension), to_text(content));
}

}  // namespace

std::vector<Tenant> AccessStore::tenants() const {
  return read_access_files<Tenant>(folder_ / "tenants");
}

std::vector<ApiToken> AccessStore::tokens() const {
  return read_access_files<ApiToken>(folder_ / "tokens");
}

void AccessStore::put(const Tenant& tenant) const {
  write_access_file(folder_ / "tenants", tenant.name, tenant);
}

void AccessStore::put(const ApiToken& token) const {
  write_access_file(folder_ / "tokens", token.id, token);
}

}  // namespace airlock
