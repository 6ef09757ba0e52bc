#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <optional>

#include "guest/agent/posix.hpp"
#include "guest/agent/tools/tool.hpp"

/// What the file tools share.
namespace airlock::guest {

inline constexpr std::size_t block_bytes = 128 * 1024;

/// The bytes of a path in a request.
std::string bytes_of_name(const nlohmann::json& text);
/// Absolute, from the user's home if need be, with no "." and no doubled slash. It ends with a
/// slash if only a folder can be meant. On a user's behalf, "~" is the home too.
std::string path_from(const Tool& tool, const nlohmann::json& text);
std::string without_final_slash(std::string path);
std::string parent_of(const std::string& path);
std::string child_of(const std::string& folder, std::string_view name);

/// Follows symbolic links. Nothing if there is no such file.
std::optional<struct stat> status_if_present(const std::string& path);
void require_folder(const std::string& path);
void require_regular(const struct stat& status, const std::string& path);
/// Says no more than that a folder will not do.
void refuse_folder(const struct stat& status, const std::string& path);
/// With the missing ones above it. Root may give the new ones to an `owner`.
void make_folders(const std::string& path, const Account* owner = nullptr);

/// Makes a file's content, or a folder's entries, durable.
void sync_file(const Descriptor& file);
void sync_folder(const std::string& path);
void sync_filesystem_of(const std::string& folder);

/// Empty at the end. The bytes last until the next call.
std::string_view read_block(int file, std::uint64_t bytes_max = block_bytes);
void write_all(int file, std::string_view bytes, std::string_view name = {});

std::int64_t now_unix_ms();

}  // namespace airlock::guest
