#include "events/store/access_store.hpp"

#include <spdlog/spdlog.h>

#include "events/store/json_file.hpp"

namespace airlock {
namespace {

constexpr int access_format_version = 1;
constexpr const char* access_extension = ".json";

template <class Item>
std::vector<Item> read_access_files(const Path& folder) {
  std::vector<Item> items;
  for (const std::string& name : list_folder(folder)) {
    if (!name.ends_with(access_extension)) continue;
    try {
      read_json_file(folder / name, access_format_version,
                     [&](const Json& stored) { items.push_back(stored.get<Item>()); });
    } catch (const Failure& failure) {
      if (!is_damaged_file(failure.error())) throw;
      spdlog::error("{}. Until then, the tokens that depend on it are refused", failure.what());
    }
  }
  return items;
}

void write_access_file(const Path& folder, const std::string& name, Json content) {
  content["version"] = access_format_version;
  make_folder(folder);
  write_json_file(folder / (name + access_extension), std::move(content));
}

}  // namespace

std::vector<Tenant> AccessStore::tenants() const {
  return read_access_files<Tenant>(folder_ / "tenants");
}

std::vector<ApiToken> AccessStore::tokens() const {
  return read_access_files<ApiToken>(folder_ / "tokens");
}

std::vector<std::string> AccessStore::tenant_names() const {
  std::vector<std::string> names;
  for (const std::string& name : list_folder(folder_ / "tenants")) {
    if (name.ends_with(access_extension)) names.push_back(Path(name).stem());
  }
  return names;
}

Path AccessStore::file_of_tenant(const std::string& name) const {
  return folder_ / "tenants" / (name + access_extension);
}

void AccessStore::put(const Tenant& tenant) const {
  write_access_file(folder_ / "tenants", tenant.name, tenant);
}

void AccessStore::put(const ApiToken& token) const {
  write_access_file(folder_ / "tokens", token.id, token);
}

}  // namespace airlock
