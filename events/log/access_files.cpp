#include "events/log/access_files.hpp"

#include <spdlog/spdlog.h>

#include "events/log/json_file.hpp"

namespace airlock {
namespace {

constexpr int access_format_version = 1;
constexpr const char* access_extension = ".json";
constexpr const char* descendants_extension = ".descendants";

std::vector<std::string> access_names_in(const Path& folder) {
  std::vector<std::string> names;
  for (const std::string& name : list_folder(folder)) {
    if (name.ends_with(access_extension)) names.push_back(Path(name).stem());
  }
  std::ranges::sort(names);
  return names;
}

/// These files have no checksum, but each repeats its own name as `name_of`.
template <class Item>
std::optional<Item> read_access_file(const Path& file, std::string Item::* name_of) {
  std::optional<Item> item;
  try {
    read_json_file(file, access_format_version, [&](const Json& stored) {
      auto read = stored.get<Item>();
      if (read.*name_of != file.stem()) throw damaged_file(file);
      item = std::move(read);
    });
  } catch (const Failure& failure) {
    if (!is_damaged_file(failure.error())) throw;
    spdlog::error("{}. Until then, the tokens that depend on it are refused", failure.what());
  }
  return item;
}

}  // namespace

std::vector<std::string> AccessFiles::tenant_names() const {
  return access_names_in(old_folder_ / "tenants");
}

std::optional<Tenant> AccessFiles::read_tenant(const std::string& name) const {
  std::optional<Tenant> tenant = read_access_file(of_tenant(name), &Tenant::name);
  if (tenant) tenant->changed_at = modified_at(of_tenant(name));
  return tenant;
}

std::vector<ApiToken> AccessFiles::tokens() const {
  std::vector<ApiToken> tokens;
  for (const std::string& id : access_names_in(old_folder_ / "tokens")) {
    if (auto token = read_access_file(of_token(id), &ApiToken::id)) tokens.push_back(*token);
  }
  return tokens;
}

Path AccessFiles::of_tenant(const std::string& name) const {
  return old_folder_ / "tenants" / (name + access_extension);
}

Path AccessFiles::of_token(const std::string& id) const {
  return old_folder_ / "tokens" / (id + access_extension);
}

void AccessFiles::remove(const Path& file) const {
  remove_path(file);
  std::error_code not_empty;
  std::filesystem::remove(file.parent_path(), not_empty);
  std::filesystem::remove(old_folder_, not_empty);
}

void AccessFiles::mark_revocations(const ApiToken& token) const {
  const auto mark = [this](const std::string& name) {
    if (exists(marks_ / name)) return;
    make_folder(marks_);
    replace_file(marks_ / name, "");
  };
  if (token.descendants_revoked_at) mark(token.id + descendants_extension);
  if (token.revoked_at) mark(token.id);
}

std::vector<RevocationMark> AccessFiles::revocation_marks() const {
  std::vector<RevocationMark> marks;
  for (const std::string& name : list_folder(marks_)) {
    const bool of_descendants = name.ends_with(descendants_extension);
    marks.push_back({of_descendants ? Path(name).stem().string() : name, of_descendants});
  }
  return marks;
}

Instant AccessFiles::first_use_of(const std::string& digest, Instant now) const {
  std::optional<Instant> since;
  const auto warn_of = [](const Result<Done>& result) {
    if (result.error() != nullptr) spdlog::warn("{}", result.error()->message);
  };
  warn_of(attempt([&] {
    read_json_file(given_, access_format_version, [&](const Json& stored) {
      if (stored.at("digest") == digest) since = stored.at("since").get<Instant>();
    });
    return Done{};
  }));
  if (since) return *since;
  // A full disk must not stop the start.
  warn_of(attempt([&] {
    write_json_file(given_,
                    {{"version", access_format_version}, {"digest", digest}, {"since", now}});
    return Done{};
  }));
  return now;
}

}  // namespace airlock
