#include <archive.h>
#include <archive_entry.h>
#include <unistd.h>

#include <filesystem>
#include <optional>

#include "guest/agent/posix.hpp"
#include "guest/agent/refusal.hpp"
#include "guest/agent/tools/disk_comparison.hpp"
#include "guest/agent/tools/root_changes.hpp"

namespace airlock::guest {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

std::optional<Account> owner_in(const Json& request) {
  const std::string name = request.value("owner", "");
  if (name.empty()) return std::nullopt;
  return find_account(name);
}

void make_folders(const fs::path& folder, const std::optional<Account>& owner) {
  fs::path reached;
  for (const fs::path& part : folder) {
    reached /= part;
    if (fs::is_directory(reached)) continue;
    fs::create_directory(reached);
    if (owner)
      check(chown(reached.c_str(), owner->user, owner->group), "give away", reached.native());
  }
}

Json make_owned_folder(const Tool& tool) {
  const fs::path folder = tool.request.at("destination").get<std::string>();
  if (!fs::is_directory(folder)) make_folders(folder, owner_in(tool.request));
  return Json::object();
}

[[noreturn]] void refuse_for(archive* source, const fs::path& path) {
  const char* reason = archive_error_string(source);
  throw Refused(
      code_for_errno(archive_errno(source)),
      "cannot write " + in_quotes(path.native()) + ": " + (reason == nullptr ? "" : reason));
}

const char* name_of(archive_entry* entry) {
  const char* name = archive_entry_pathname(entry);
  if (name == nullptr) throw Refused("invalid", "an entry of the archive has no name");
  return name;
}

fs::path destination_in(const Json& request) {
  fs::path given = request.at("destination").get<std::string>();
  if (!request.contains("home_of")) return given;
  return (find_account(request.at("home_of")).home / given).lexically_normal();
}

/// Unpacks the archive that the host sends, as a Dockerfile's COPY does.
Json place_files(const Tool& tool) {
  const fs::path destination = destination_in(tool.request);
  const bool renames = tool.request.at("is_one_file").get<bool>() && destination.has_filename() &&
                       !fs::is_directory(destination);
  const Json& mode = tool.request.at("mode");
  const std::optional<Account> owner = owner_in(tool.request);
  make_folders(renames ? destination.parent_path() : destination, owner);

  const std::unique_ptr<archive, int (*)(archive*)> source(archive_read_new(), archive_read_free);
  archive_read_support_format_tar(source.get());
  if (archive_read_open_fd(source.get(), tool.pipe, 64 * 1024) != ARCHIVE_OK) {
    refuse_for(source.get(), destination);
  }
  const std::unique_ptr<archive, int (*)(archive*)> disk(archive_write_disk_new(),
                                                         archive_write_free);
  archive_write_disk_set_options(disk.get(), ARCHIVE_EXTRACT_OWNER | ARCHIVE_EXTRACT_PERM |
                                                 ARCHIVE_EXTRACT_TIME | ARCHIVE_EXTRACT_XATTR);
  for (archive_entry* entry = nullptr;;) {
    const int status = archive_read_next_header(source.get(), &entry);
    if (status == ARCHIVE_EOF) break;
    if (status < ARCHIVE_WARN) refuse_for(source.get(), destination);
    const fs::path path = renames ? destination : destination / name_of(entry);
    if (owner) make_folders(path.parent_path(), owner);
    archive_entry_copy_pathname(entry, path.c_str());
    if (const char* link = archive_entry_hardlink(entry)) {
      archive_entry_copy_hardlink(entry, (destination / link).c_str());
    }
    if (!mode.is_null()) archive_entry_set_perm(entry, mode.get<mode_t>());
    if (owner) {
      archive_entry_set_uid(entry, owner->user);
      archive_entry_set_gid(entry, owner->group);
    }
    // Even a failed write is only a warning to libarchive.
    if (archive_read_extract2(source.get(), entry, disk.get()) != ARCHIVE_OK) {
      refuse_for(source.get(), path);
    }
  }
  if (archive_write_close(disk.get()) < ARCHIVE_WARN) refuse_for(disk.get(), destination);
  return Json::object();
}

}  // namespace

ToolTable image_tools() {
  return {{"note_root", note_root},
          {"export_changes", export_changes},
          {"make_owned_folder", make_owned_folder},
          {"place_files", place_files},
          {"list_stamps", list_stamps},
          {"list_versions", list_versions},
          {"send_contents", send_contents}};
}

}  // namespace airlock::guest
