#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <optional>

#include "guest/agent/posix.hpp"
#include "guest/agent/tools/tool.hpp"

/// What the file tools share.
namespace airlock::guest {

inline constexpr std::size_t block_bytes = 128 * 1024;

/// Decodes a path in a request's JSON into bytes (file_names.hpp). Throws Refused for a NUL.
std::string bytes_of_name(const nlohmann::json& text);
/// Resolves a request's path against the user's home, and drops "." and doubled slashes. The result
/// ends with a slash if only a folder can be meant. With `on_behalf`, "~" is the home.
std::string path_from(const Tool& tool, const nlohmann::json& text);
std::string without_final_slash(std::string path);
std::string parent_of(const std::string& path);
std::string child_of(const std::string& folder, std::string_view name);

/// Calls stat(), which follows symbolic links. Returns nullopt if there is no such file.
std::optional<struct stat> status_if_present(const std::string& path);
void require_folder(const std::string& path);
void require_regular(const struct stat& status, const std::string& path);
/// Throws Refused if `status` is of a folder, without require_regular()'s hint about tar.
void refuse_folder(const struct stat& status, const std::string& path);
/// Makes the folder and any missing parents. Root may give the new ones to an `owner`.
void make_folders(const std::string& path, const Account* owner = nullptr);

/// Makes a file's content, or a folder's entries, durable.
void sync_file(const Descriptor& file);
void sync_folder(const std::string& path);
void sync_filesystem_of(const std::string& folder);

/// Reads once. The result is empty at the end of the file, and valid until the next call.
std::string_view read_block(int file, std::uint64_t bytes_max = block_bytes);
void write_all(int file, std::string_view bytes, std::string_view name = {});

std::int64_t now_unix_ms();

}  // namespace airlock::guest
