#include "vmm-adapter/unix_socket.hpp"

namespace airlock {
namespace {

using Endpoint = asio::local::stream_protocol::endpoint;

std::string short_path_of(const File& file) {
  return "/proc/self/fd/" + std::to_string(file.descriptor());
}

}  // namespace

std::pair<Descriptor, Descriptor> socket_pair(int type) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw_system_failure("make a pair of sockets");
  }
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

ssize_t send_with_descriptor(int socket_number, std::string_view bytes, int descriptor, int flags) {
  iovec part{const_cast<char*>(bytes.data()), bytes.size()};
  msghdr message{.msg_iov = &part, .msg_iovlen = 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  if (descriptor >= 0) {
    message.msg_control = control.data();
    message.msg_controllen = control.size();
    cmsghdr* header = CMSG_FIRSTHDR(&message);
    *header = {
        .cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    std::memcpy(CMSG_DATA(header), &descriptor, sizeof(int));
  }
  return TEMP_FAILURE_RETRY(sendmsg(socket_number, &message, flags));
}

Descriptor listen_at(const Path& path) {
  std::filesystem::remove(path);
  const File folder(path.parent_path(), O_PATH | O_DIRECTORY);
  const Endpoint address(short_path_of(folder) + '/' + path.filename().string());
  Descriptor listener(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!listener || bind(listener.get(), address.data(), address.size()) != 0 ||
      listen(listener.get(), 16) != 0) {
    throw_system_failure("listen at " + path.string());
  }
  return listener;
}

Task<std::optional<UnixSocket>> connect_if_listening(Path path) {
  const std::optional<File> node = File::open_if_present(path, O_PATH | O_NOFOLLOW);
  if (!node) co_return std::nullopt;
  UnixSocket connection(co_await asio::this_coro::executor);
  try {
    co_await connection.async_connect(Endpoint(short_path_of(*node)), asio::use_awaitable);
  } catch (const boost::system::system_error& error) {
    if (error.code() != asio::error::connection_refused) throw;
    co_return std::nullopt;
  }
  co_return connection;
}

Task<UnixSocket> connect_to(Path path) {
  std::optional<UnixSocket> connection = co_await connect_if_listening(path);
  if (!connection) throw Failure(Errc::link_lost, "nothing listens at " + path.string());
  co_return std::move(*connection);
}

}  // namespace airlock
