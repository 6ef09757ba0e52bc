#pragma once

#include <boost/asio/local/stream_protocol.hpp>

#include "base/async.hpp"
#include "base/files.hpp"

/// Unix sockets at paths of any length. The kernel takes at most 107 bytes.
namespace airlock {

using UnixSocket = asio::local::stream_protocol::socket;

/// `type` is SOCK_STREAM or the like.
std::pair<Descriptor, Descriptor> socket_pair(int type);

/// Calls sendmsg() with `flags`, and passes `descriptor` along unless it is negative.
ssize_t send_with_descriptor(int socket_number, std::string_view bytes, int descriptor, int flags);
/// Listens at `path`, replacing any socket there. May wait for the disk.
Descriptor listen_at(const Path& path);

/// Neither follows a symbolic link at `path`, which a VMM may have put there.
Task<UnixSocket> connect_to(Path path);
Task<std::optional<UnixSocket>> connect_if_listening(Path path);

}  // namespace airlock
