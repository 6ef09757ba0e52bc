#pragma once

#include "http/e2b/envd_call.hpp"
#include "service/files/file_requests.hpp"

namespace airlock::http::e2b {

inline constexpr std::size_t guest_path_bytes_max = 4096;

/// The call's FileScope, for `user`, or for the template's user if that is empty.
FileScope scope_of(const EnvdCall& call, std::optional<std::string> user);

/// The core's spelling of a path that a client has sent. Throws `invalid_request`.
std::string core_path(std::string_view bytes);

/// E2B's API has no spelling for a byte that is not UTF-8, so in JSON that becomes U+FFFD.
std::string shown_path(const std::string& core);
std::string shown_file_name(const std::string& core);

Json describe_entry(const FileEntry& entry);
Json describe_folder_event(const FolderEvent& event);

Task<Response> download_file(const EnvdCall& call);
Task<Response> upload_files(const EnvdCall& call);

}  // namespace airlock::http::e2b
