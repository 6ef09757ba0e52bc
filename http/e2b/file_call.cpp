#include "http/e2b/file_call.hpp"

#include <sys/stat.h>

#include "http/guest_time.hpp"

namespace airlock::http::e2b {
namespace {

const char* entry_type_name(FileType type) {
  switch (type) {
    case FileType::file: return "FILE_TYPE_FILE";
    case FileType::directory: return "FILE_TYPE_DIRECTORY";
    case FileType::symlink: return "FILE_TYPE_SYMLINK";
    case FileType::other: break;
  }
  return "FILE_TYPE_UNSPECIFIED";
}

const char* event_type_name(ChangeKind kind) {
  switch (kind) {
    case ChangeKind::created: return "EVENT_TYPE_CREATE";
    case ChangeKind::modified: return "EVENT_TYPE_WRITE";
    case ChangeKind::removed: return "EVENT_TYPE_REMOVE";
    case ChangeKind::renamed: return "EVENT_TYPE_RENAME";
    case ChangeKind::chmod: return "EVENT_TYPE_CHMOD";
    case ChangeKind::lost: break;
  }
  return "EVENT_TYPE_UNSPECIFIED";
}

/// As Go prints a mode, which is what E2B's clients get: the special bits have letters in front.
std::string permissions_text(const FileInfo& file) {
  std::string text;
  if (file.type == FileType::directory) text += 'd';
  if (file.type == FileType::symlink) text += 'L';
  if (file.type == FileType::other) text += '?';
  if ((file.mode & S_ISUID) != 0) text += 'u';
  if ((file.mode & S_ISGID) != 0) text += 'g';
  if ((file.mode & S_ISVTX) != 0) text += 't';
  if (text.empty()) text = "-";
  std::uint32_t bit = S_IRUSR;
  for (const char letter : std::string_view("rwxrwxrwx")) {
    text += (file.mode & bit) != 0 ? letter : '-';
    bit >>= 1;
  }
  return text;
}

}  // namespace

FileScope scope_of(const EnvdCall& call, std::optional<std::string> user) {
  return {call.caller, call.sandbox.id, std::move(user), true};
}

std::string core_path(std::string_view bytes) {
  if (bytes.empty() || bytes.size() > guest_path_bytes_max ||
      bytes.find('\0') != std::string_view::npos) {
    throw Failure(Errc::invalid_request, "a path must have 1 to 4096 bytes, and no NUL");
  }
  return path_from_bytes(bytes);
}

std::string shown_path(const std::string& core) { return bytes_of_path(core).value_or(core); }

std::string shown_file_name(const std::string& core) {
  return shown_path(core == "/" ? core : core.substr(core.rfind('/') + 1));
}

Json describe_entry(const FileEntry& entry) {
  const FileInfo& own = entry.own;
  const FileInfo& target = entry.target ? *entry.target : own;
  Json json{{"name", shown_file_name(own.path)},
            {"path", shown_path(own.path)},
            {"type", entry_type_name(target.type)},
            {"size", std::to_string(own.size_bytes)},
            {"mode", target.mode & ACCESSPERMS},
            {"permissions", permissions_text(own)},
            {"owner", entry.owner},
            {"group", entry.group},
            {"modifiedTime", describe_guest_time(own.modified_ms)}};
  if (!entry.metadata.empty()) json["metadata"] = entry.metadata;
  if (own.type == FileType::symlink) {
    json["isSymlink"] = true;
    json["symlinkTarget"] =
        shown_path(entry.target ? target.path : own.symlink_target.value_or(""));
  }
  return json;
}

Json describe_folder_event(const FolderEvent& event) {
  Json json{{"name", event.name.empty() ? "." : shown_path(event.name)},
            {"type", event_type_name(event.kind)}};
  if (event.entry) json["entry"] = describe_entry(*event.entry);
  return json;
}

}  // namespace airlock::http::e2b
