#pragma once

#include <boost/asio/local/stream_protocol.hpp>

#include "base/async.hpp"
#include "base/files.hpp"

/// Unix sockets at paths of any length. The kernel takes at most 107 bytes.
namespace airlock {

using UnixSocket = asio::local::stream_protocol::socket;

/// `type` is SOCK_STREAM or the like.
std::pair<Descriptor, Descriptor> socket_pair(int type);

/// Replaces any socket at `path`. It may wait for the disk.
Descriptor listen_at(const Path& path);

/// Neither follows a symbolic link at `path`, which a VMM may have put there.
Task<UnixSocket> connect_to(Path path);
Task<std::optional<UnixSocket>> connect_if_listening(Path path);

}  // namespace airlock
