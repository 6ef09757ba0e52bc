#include "guest/agent/tools/daemon.hpp"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <csignal>

#include "guest/agent/refusal.hpp"
#include "guest/agent/tool_process.hpp"
#include "guest/agent/tools/file_access.hpp"

namespace airlock::guest {
namespace {

/// A socket that `attach`, which is bind or connect, has joined to the address.
Descriptor daemon_socket(const std::string& name, int (*attach)(int, const sockaddr*, socklen_t)) {
  sockaddr_un address{.sun_family = AF_UNIX};
  name.copy(address.sun_path + 1, sizeof address.sun_path - 1);
  Descriptor made(check(socket(AF_UNIX, SOCK_STREAM, 0), "make a socket"));
  if (attach(made.number(), reinterpret_cast<sockaddr*>(&address), sizeof address) < 0) return {};
  return made;
}

bool peer_is_same_user(const Descriptor& socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(socket.number(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
         peer.uid == getuid();
}

std::string read_to_end(const Descriptor& socket) {
  std::string all;
  for (std::string_view block; !(block = read_block(socket.number())).empty();) all += block;
  return all;
}

}  // namespace

Descriptor claim_address(const std::string& address) {
  Descriptor listener = daemon_socket(address, bind);
  if (listener.is_open()) check(listen(listener.number(), SOMAXCONN), "listen");
  return listener;
}

bool fork_daemon(const char* process_name) {
  if (check(fork(), "make a process") != 0) return false;
  detach_from_tool();
  prctl(PR_SET_NAME, process_name);
  std::ignore = std::signal(SIGPIPE, SIG_IGN);
  return true;
}

Descriptor accept_client(const Descriptor& listener) {
  Descriptor client(accept(listener.number(), nullptr, nullptr));
  if (!peer_is_same_user(client)) client.close();
  return client;
}

nlohmann::json read_query(const Descriptor& client) {
  return nlohmann::json::parse(read_to_end(client));
}

std::string ask_daemon(const std::string& address, const std::string& role,
                       const nlohmann::json& query) {
  const Descriptor socket = daemon_socket(address, connect);
  if (!socket.is_open()) return {};
  if (!peer_is_same_user(socket)) {
    throw Refused("conflict", "another user's process has taken the " + role + "'s socket");
  }
  write_all(socket.number(), query.dump());
  shutdown(socket.number(), SHUT_WR);
  return read_to_end(socket);
}

}  // namespace airlock::guest
