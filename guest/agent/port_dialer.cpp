#include "guest/agent/port_dialer.hpp"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <vector>

#include "guest/agent/refusal.hpp"
#include "guest/protocol/network.hpp"

namespace airlock::guest {
namespace {

constexpr std::array own_addresses{"127.0.0.1", "::1", protocol::guest_address};
constexpr std::chrono::seconds listener_timeout{8};
constexpr std::chrono::milliseconds redial_interval{100};

union SocketAddress {
  sockaddr_in6 v6;
  sockaddr_in v4;
  sockaddr any;
};

void bind_source(const Descriptor& socket, const protocol::Connect& request) {
  // With a reset, the port is free for the next connection at once.
  const linger resets{.l_onoff = 1};
  setsockopt(socket.number(), SOL_SOCKET, SO_LINGER, &resets, sizeof resets);
  SocketAddress source{.v4 = {.sin_family = AF_INET,
                              .sin_port = htons(request.from_port),
                              .sin_addr = {inet_addr(request.from.c_str())}}};
  if (bind(socket.number(), &source.any, sizeof source) == 0) return;
  source.v4.sin_port = 0;
  check(bind(socket.number(), &source.any, sizeof source), "connect from", request.from);
}

/// Starts a non-blocking connect. Returns a closed descriptor if it has failed already.
Descriptor begin_connecting(const char* host, const protocol::Connect& request) {
  const std::uint16_t port = request.port;
  SocketAddress address{};
  if (inet_pton(AF_INET6, host, &address.v6.sin6_addr) == 1) {
    address.v6.sin6_family = AF_INET6;
    address.v6.sin6_port = htons(port);
  } else {
    address.v4 = {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {inet_addr(host)}};
  }
  Descriptor socket(::socket(address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!socket.is_open() && errno == EAFNOSUPPORT) return {};
  const int on = 1;
  setsockopt(check(socket.number(), "make a socket"), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  if (!request.from.empty()) bind_source(socket, request);
  if (connect(socket.number(), &address.any, sizeof address) < 0 && errno != EINPROGRESS) return {};
  return socket;
}

bool has_reached_listener(const Descriptor& socket) {
  SocketAddress near{};
  SocketAddress far{};
  socklen_t size = sizeof far;
  if (getpeername(socket.number(), &far.any, &size) < 0) return false;
  // With no listener, a socket that is given the very port that it dials connects to itself.
  return getsockname(socket.number(), &near.any, &size) == 0 && std::memcmp(&near, &far, size) != 0;
}

}  // namespace

void PortDialer::dial(StreamId stream, const protocol::Connect& request) {
  if (attempts_.size() >= protocol::pipes_max) {
    throw Refused("exhausted", "too many connections are waiting to be accepted");
  }
  attempts_.erase(stream);
  attempts_[stream].request = request;
  proceed(stream);
}

void PortDialer::expect_listeners() { retry_until_ = Clock::now() + listener_timeout; }

Clock::time_point PortDialer::advance() {
  std::vector<StreamId> due;
  for (auto& [stream, attempt] : attempts_) {
    if (attempt.retry_at > Clock::now()) continue;
    attempt.retry_at = never;
    due.push_back(stream);
  }
  for (const StreamId stream : due) proceed(stream);
  Clock::time_point deadline = never;
  for (const auto& [stream, attempt] : attempts_) deadline = std::min(deadline, attempt.retry_at);
  return deadline;
}

void PortDialer::proceed(StreamId stream) {
  try {
    if (try_addresses(stream, attempts_.at(stream))) return;
  } catch (const std::exception& error) {
    link_.refuse(stream, refusal_for(error));
  }
  attempts_.erase(stream);
}

bool PortDialer::try_addresses(StreamId stream, Attempt& attempt) {
  attempt.watch.reset();
  if (attempt.socket.is_open() && has_reached_listener(attempt.socket)) {
    pipes_.require_room();
    pipes_.add(stream, std::move(attempt.socket));
    return false;
  }
  const std::size_t addresses = attempt.request.from.empty() ? own_addresses.size() : 1;
  while (attempt.addresses_tried < addresses) {
    attempt.socket = begin_connecting(own_addresses[attempt.addresses_tried++], attempt.request);
    if (!attempt.socket.is_open()) continue;
    attempt.watch.emplace(loop_, attempt.socket, EPOLLOUT, [this, stream] { proceed(stream); });
    return true;
  }
  if (Clock::now() < retry_until_) {
    attempt.socket = {};
    attempt.addresses_tried = 0;
    attempt.retry_at = Clock::now() + redial_interval;
    return true;
  }
  throw Refused("not_found",
                "nothing in the guest listens on port " + std::to_string(attempt.request.port));
}

}  // namespace airlock::guest
