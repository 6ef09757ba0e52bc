#include "guest/agent/record/mask_socket.hpp"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <cstring>

namespace airlock::guest {
namespace {

// So that a sender cannot keep the agent from its other work.
constexpr int datagrams_at_once_max = 1024;
constexpr std::size_t socket_name_bytes_max = 256;

Descriptor bind_mask_socket() {
  const sockaddr_un address{AF_UNIX, "/dev/.airlock-mask"};
  Descriptor bound(
      check(socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), "make a socket"));
  check(bind(bound.number(), reinterpret_cast<const sockaddr*>(&address), sizeof address), "bind",
        address.sun_path);
  check(chmod(address.sun_path, 0666), "open", address.sun_path);
  return bound;
}

}  // namespace

MaskSocket::MaskSocket(EventLoop& loop, Taker take)
    : take_(std::move(take)),
      socket_(bind_mask_socket()),
      watch_(loop, socket_, EPOLLIN, [this] { drain(); }) {}

void MaskSocket::drain() {
  for (int left = datagrams_at_once_max; left > 0; --left) {
    const ssize_t bytes = recv(socket_.number(), nullptr, 0, MSG_PEEK | MSG_TRUNC);
    if (bytes < 0) return;
    std::string text(bytes, '\0');
    recv(socket_.number(), text.data(), text.size(), 0);
    const std::size_t equals = text.find('=');
    if (equals <= socket_name_bytes_max)
      take_(text.substr(0, equals), std::string_view(text).substr(equals + 1));
    explicit_bzero(text.data(), text.size());
  }
}

}  // namespace airlock::guest
