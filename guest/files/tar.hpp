#pragma once

#include <functional>
#include <string>
#include <string_view>

/// Trees of files as plain tar. A bad archive is thrown as std::invalid_argument, and what the
/// system refuses as std::system_error.
namespace airlock::files {

using ByteSink = std::function<void(std::string_view)>;
/// Returns the next bytes, which last until the next call, or none at the end.
using ByteSource = std::function<std::string_view()>;

/// The name of the top entry in an archive of `path`: its last part, or "." if that is no name.
std::string top_name_of(std::string_view path);

/// Archives `path` and all below it under the name `top`. It follows no symbolic link, and leaves
/// out sockets, which tar cannot hold.
void pack(const std::string& path, const std::string& top, const ByteSink& sink);

struct UnpackRules {
  /// Every entry must lie at or below `top`, and is moved to `new_top`. "." is the folder itself.
  std::string top = ".";
  std::string new_top = ".";
  /// If set, the archive is untrusted: modes lose their special bits and obey the umask, and
  /// devices and FIFOs are skipped, each with a call of this.
  std::function<void(const std::string&)> on_left_out;
};

/// Extracts into `folder`, and writes nowhere else whatever the archive says. Each file appears
/// whole or not at all. It makes `folder` the working directory.
void unpack(const ByteSource& source, const std::string& folder, const UnpackRules& rules);

}  // namespace airlock::files
