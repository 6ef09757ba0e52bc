#include <archive.h>
#include <archive_entry.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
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

archive_entry* next_entry_of(archive* input, const fs::path& destination) {
  archive_entry* entry = nullptr;
  const int status = archive_read_next_header(input, &entry);
  if (status < ARCHIVE_WARN) refuse_for(input, destination);
  return status == ARCHIVE_EOF ? nullptr : entry;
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

/// The rest of `name` below `source`: empty for `source` itself, and no value if it lies elsewhere.
std::optional<fs::path> part_below(const fs::path& source, const char* name) {
  const fs::path rest =
      ("/" / fs::path(name) / "").lexically_normal().parent_path().lexically_relative(source);
  if (rest.empty() || *rest.begin() == "..") return std::nullopt;
  return rest == "." ? fs::path() : rest;
}

void apply_copy_settings(archive_entry* entry, const std::optional<Account>& owner,
                         const Json& mode) {
  if (!mode.is_null()) archive_entry_set_perm(entry, mode.get<mode_t>());
  archive_entry_set_uid(entry, owner ? owner->user : 0);
  archive_entry_set_gid(entry, owner ? owner->group : 0);
}

/// Unpacks the file or the folder `source` of the archive that the host sends, as COPY does.
Json place_files(const Tool& tool) {
  const fs::path destination = destination_in(tool.request);
  const std::string wanted = tool.request.at("source");
  const fs::path source = ("/" / fs::path(wanted) / "").lexically_normal().parent_path();
  const std::optional<Account> owner = owner_in(tool.request);

  const std::unique_ptr<archive, int (*)(archive*)> input(archive_read_new(), archive_read_free);
  archive_read_support_format_tar(input.get());
  archive_read_support_filter_gzip(input.get());
  if (archive_read_open_fd(input.get(), tool.pipe, 64 * 1024) != ARCHIVE_OK) {
    refuse_for(input.get(), destination);
  }
  const std::unique_ptr<archive, int (*)(archive*)> disk(archive_write_disk_new(),
                                                         archive_write_free);
  archive_write_disk_set_options(disk.get(), ARCHIVE_EXTRACT_OWNER | ARCHIVE_EXTRACT_PERM |
                                                 ARCHIVE_EXTRACT_TIME | ARCHIVE_EXTRACT_XATTR);
  bool is_found = false;
  while (archive_entry* entry = next_entry_of(input.get(), destination)) {
    const std::optional<fs::path> rest = part_below(source, name_of(entry));
    if (!rest) continue;
    is_found = true;
    if (rest->empty() && archive_entry_filetype(entry) == AE_IFDIR) {
      make_folders(destination, owner);
      continue;
    }
    fs::path path = destination / (rest->empty() ? source.filename() : *rest);
    if (rest->empty() && destination.has_filename() && !fs::is_directory(destination)) {
      path = destination;
    }
    make_folders(path.parent_path(), owner);
    archive_entry_copy_pathname(entry, path.c_str());
    if (const char* link = archive_entry_hardlink(entry)) {
      archive_entry_copy_hardlink(entry,
                                  (destination / part_below(source, link).value_or("")).c_str());
    }
    apply_copy_settings(entry, owner, tool.request.at("mode"));
    // Even a failed write is only a warning to libarchive.
    if (archive_read_extract2(input.get(), entry, disk.get()) != ARCHIVE_OK) {
      refuse_for(input.get(), path);
    }
  }
  if (archive_write_close(disk.get()) < ARCHIVE_WARN) refuse_for(disk.get(), destination);
  if (!is_found) throw Refused("invalid", in_quotes(wanted) + " is not among the uploaded files");
  return Json::object();
}

/// Runs a task of guest/builder, with the pipe as its input and its output.
Json run_builder(const Tool& tool) {
  const std::string task = tool.request.at("task");
  const Descriptor complaints(check(memfd_create("complaints", 0), "make a file"));
  const pid_t builder = check(fork(), "make a process");
  if (builder == 0) {
    dup2(tool.pipe, STDIN_FILENO);
    dup2(tool.pipe, STDOUT_FILENO);
    dup2(complaints.number(), STDERR_FILENO);
    closefrom(STDERR_FILENO + 1);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, nullptr);
    execl("/usr/bin/python3", "/usr/bin/python3", "-Im", "airlock_builder", task.c_str(), nullptr);
    _exit(127);
  }
  int status = 0;
  check(waitpid(builder, &status, 0), "wait for the builder");
  if (status == 0) return Json::object();
  const std::string text = read_whole(complaints);
  throw Refused("internal", "the builder has failed: " +
                                text.substr(text.size() - std::min<std::size_t>(text.size(), 500)));
}

}  // namespace

ToolTable image_tools() {
  return {{"note_root", note_root},
          {"export_changes", export_changes},
          {"make_owned_folder", make_owned_folder},
          {"place_files", place_files},
          {"run_builder", run_builder},
          {"list_stamps", list_stamps},
          {"list_versions", list_versions},
          {"send_contents", send_contents}};
}

}  // namespace airlock::guest
