#include "guest/agent/vsock_port.hpp"

#include <sys/socket.h>
// It needs the header above.
#include <linux/vm_sockets.h>

#include <algorithm>

namespace airlock::guest {
namespace {

constexpr int socket_flags = SOCK_NONBLOCK | SOCK_CLOEXEC;

Descriptor listen_on(unsigned port) {
  Descriptor listener(check(socket(AF_VSOCK, SOCK_STREAM | socket_flags, 0), "open vsock"));
  const sockaddr_vm address{.svm_family = AF_VSOCK, .svm_port = port, .svm_cid = VMADDR_CID_ANY};
  check(bind(listener.number(), reinterpret_cast<const sockaddr*>(&address), sizeof address),
        "bind the link's port");
  check(listen(listener.number(), 16), "listen on the link's port");
  return listener;
}

}  // namespace

VsockPort::VsockPort(EventLoop& loop, unsigned port)
    : loop_(loop),
      listener_(listen_on(port)),
      arrivals_(loop, listener_, EPOLLIN, [this] { accept_host(); }) {}

void VsockPort::accept_host() {
  sockaddr_vm peer{};
  socklen_t size = sizeof peer;
  Descriptor caller(
      accept4(listener_.number(), reinterpret_cast<sockaddr*>(&peer), &size, socket_flags));
  // Whoever holds the link runs commands as root, so the guest's own processes may not.
  if (!caller.is_open() || peer.svm_cid != VMADDR_CID_HOST) return;
  traffic_.reset();
  connection_ = std::move(caller);
  // Edge-triggered, because a connection that has ended stays here until the next one comes.
  traffic_.emplace(loop_, connection_, EPOLLIN | EPOLLOUT | EPOLLET, [] {});
}

std::size_t VsockPort::receive(std::span<char> space) {
  return std::max<ssize_t>(recv(connection_.number(), space.data(), space.size(), 0), 0);
}

std::size_t VsockPort::send(std::string_view bytes) {
  return std::max<ssize_t>(::send(connection_.number(), bytes.data(), bytes.size(), MSG_NOSIGNAL),
                           0);
}

}  // namespace airlock::guest
