#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <list>

#include "guest/agent/refusal.hpp"
#include "guest/agent/tools/file_entries.hpp"
#include "guest/agent/tools/file_tools.hpp"
#include "guest/agent/tools/staged_write.hpp"
#include "guest/files/tar.hpp"
#include "guest/files/uninterrupted.hpp"

namespace airlock::guest {
namespace {

using Json = nlohmann::json;

/// A path whose last part is the entry to change, even if that is a symbolic link.
std::string entry_from(const Tool& tool, const Json& text) {
  std::string path = without_final_slash(path_from(tool, text));
  if (files::top_name_of(bytes_of_name(text)) == "." || path == "/") {
    throw Refused("invalid", "the path must end with a name, not with '.' or '..', nor be '/'");
  }
  return path;
}

/// A tool with a `once` may be killed until its input ends, so it changes nothing before that.
void await_end_of_input(const Tool& tool) {
  if (tool.request.value("once", "").empty()) return;
  while (!read_block(tool.pipe).empty()) {
  }
}

void commit_together(std::list<StagedWrite>& writes) {
  const files::Uninterrupted guard;
  std::map<dev_t, std::string> filesystems;
  for (StagedWrite& write : writes) {
    write.commit(false);
    const std::string folder = parent_of(write.path());
    if (const auto status = status_if_present(folder)) filesystems.emplace(status->st_dev, folder);
  }
  for (const auto& [device, folder] : filesystems) sync_filesystem_of(folder);
}

void commit_all(std::list<StagedWrite>& writes) try {
  writes.size() == 1 ? writes.front().commit(true) : commit_together(writes);
} catch (const std::exception& error) {
  const auto changed = std::ranges::count_if(writes, &StagedWrite::has_changed_file);
  if (changed == 0) throw;
  protocol::Refusal refusal = tool_refusal_for(error);
  refusal.message = "after writing to " + std::to_string(changed) + " of " +
                    std::to_string(writes.size()) + " files: " + refusal.message;
  throw PartlyDone(std::move(refusal));
}

/// Counts the entries below `path` that the user can see.
std::size_t count_entries(const std::string& path) {
  namespace fs = std::filesystem;
  std::error_code error;
  if (!fs::is_directory(fs::symlink_status(path, error))) return 0;
  std::size_t count = 0;
  fs::recursive_directory_iterator entry(path, fs::directory_options::skip_permission_denied,
                                         error);
  for (; !error && entry != fs::end(entry); entry.increment(error)) ++count;
  return count;
}

/// Returns false if `path` did not exist. Throws PartlyDone if it fails after removing some.
bool remove_tree(const std::string& path) {
  const std::size_t before = count_entries(path);
  std::error_code error;
  const bool removed = std::filesystem::remove_all(path, error) > 0;
  if (!error) return removed;
  const std::size_t after = count_entries(path);
  if (after >= before) throw std::system_error(error, "cannot remove " + in_quotes(path));
  throw PartlyDone(tool_refusal_for(
      std::system_error(error, "after removing " + std::to_string(before - after) +
                                   " entries, cannot remove the rest of " + in_quotes(path))));
}

}  // namespace

// The pipe has the files' bytes one after another. A file with no `size` takes all the rest.
Json receive_files(const Tool& tool) {
  const Json& entries = tool.request.at("files");
  std::list<StagedWrite> writes;
  for (const Json& entry : entries) {
    const std::string path = path_from(tool, entry.at("path"));
    if (tool.request.at("parents")) make_folders(parent_of(path));
    writes.emplace_back(path, entry.value("append", false));
    if (!tool.request.value("replaces", true)) writes.back().require_new();
  }
  tool.announce(Json::object());

  auto entry = entries.begin();
  for (StagedWrite& write : writes) {
    for (std::uint64_t left = (entry++)->value("size", UINT64_MAX); left > 0;) {
      const std::string_view block = read_block(tool.pipe, left);
      if (block.empty()) break;
      write.add(block);
      left -= block.size();
    }
  }
  await_end_of_input(tool);
  commit_all(writes);
  return Json::object();
}

Json receive_archive(const Tool& tool) {
  const std::string folder = path_from(tool, tool.request.at("path"));
  if (tool.request.at("parents")) make_folders(folder);
  require_folder(folder);
  tool.announce(Json::object());
  files::unpack([&] { return read_block(tool.pipe); }, folder, {});
  sync_filesystem_of(".");
  return Json::object();
}

Json make_folder(const Tool& tool) {
  await_end_of_input(tool);
  const std::string path = without_final_slash(path_from(tool, tool.request.at("path")));
  if (!tool.request.at("parents")) require_folder(parent_of(path));
  make_folders(path);
  const std::optional<struct stat> status = status_if_present(path);
  if (!status || !S_ISDIR(status->st_mode)) {
    throw Refused("conflict", in_quotes(path) + " exists, and is not a folder");
  }
  return Json::object();
}

// Makes the folder and sends its entry, or sends nothing if the folder was there already.
Json make_folder_for_user(const Tool& tool) {
  const std::string path = without_final_slash(path_from(tool, tool.request.at("path")));
  const bool existed = status_if_present(path).has_value();
  make_folders(path, &tool.account);
  require_folder(path);
  if (!existed) send_entry(tool, path);
  return Json::object();
}

Json remove_path(const Tool& tool) {
  await_end_of_input(tool);
  const std::string path = entry_from(tool, tool.request.at("path"));
  std::error_code error;
  const bool removed =
      tool.request.at("recursive") ? remove_tree(path) : std::filesystem::remove(path, error);
  if (error) throw std::system_error(error, "cannot remove " + in_quotes(path));
  if (removed) sync_folder(parent_of(path));
  return Json::object();
}

// Sets those of `uid`, `gid` and `mode` that are not null, and sends the entry.
Json set_attributes(const Tool& tool) {
  const std::string path = without_final_slash(path_from(tool, tool.request.at("path")));
  const auto id = [&](const char* name) {
    return tool.request.at(name).is_null() ? static_cast<id_t>(-1) : tool.request[name].get<id_t>();
  };
  check(lchown(path.c_str(), id("uid"), id("gid")), "set the owner of", in_quotes(path));
  if (const Json& mode = tool.request.at("mode"); !mode.is_null())
    check(chmod(path.c_str(), mode.get<mode_t>()), "set the mode of", in_quotes(path));
  sync_filesystem_of(parent_of(path));
  send_entry(tool, path);
  return Json::object();
}

Json rename_path(const Tool& tool) {
  await_end_of_input(tool);
  const std::string from = entry_from(tool, tool.request.at("path"));
  const std::string to = entry_from(tool, tool.request.at("new_path"));
  if (tool.on_behalf) {
    struct stat status{};
    check(lstat(from.c_str(), &status), "rename", in_quotes(from));
    make_folders(parent_of(to), &tool.account);
  }
  const std::string both = in_quotes(from) + " to " + in_quotes(to);
  check(rename(from.c_str(), to.c_str()), "rename", both);
  sync_folder(parent_of(to));
  if (parent_of(from) != parent_of(to)) sync_folder(parent_of(from));
  if (tool.on_behalf) send_entry(tool, to);
  return Json::object();
}

}  // namespace airlock::guest
