#include "network/dns/resolver.hpp"

// Debian 12's c-ares has only the calls that later versions deprecate.
#define CARES_NO_DEPRECATED
#include <ares.h>
#include <arpa/nameser.h>
#include <sys/epoll.h>
#include <boost/asio/posix/stream_descriptor.hpp>

#include "base/clock.hpp"
#include "base/files.hpp"
#include "network/owned.hpp"

namespace airlock::net {
namespace {

/// One look-up on a channel of its own. That costs little, gives each a port of its own, and
/// follows any change to resolv.conf.
class Lookup {
 public:
  explicit Lookup(const Executor& executor) : sockets_(executor, epoll_create1(EPOLL_CLOEXEC)) {
    ares_options options{};
    options.timeout = 2000;
    options.tries = 2;
    options.ndots = 1;
    options.sock_state_cb = watch;
    options.sock_state_cb_data = this;
    ares_channel channel = nullptr;
    status = ares_init_options(
        &channel, &options,
        ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_NDOTS | ARES_OPT_SOCK_STATE_CB);
    if (status != ARES_SUCCESS) throw Failure(Errc::service_unavailable, ares_strerror(*status));
    channel_.reset(channel);
    status.reset();
  }

  [[nodiscard]] ares_channel channel() const { return channel_.get(); }

  /// Returns once `status` says that the server has answered.
  Task<void> finish() {
    SystemClock clock(sockets_.get_executor());
    while (!status) {
      timeval longest{.tv_sec = 1};
      timeval next{};
      const timeval* wait = ares_timeout(channel(), &longest, &next);
      co_await clock.finishes_within(Duration(wait->tv_sec * 1000 + wait->tv_usec / 1000 + 1),
                                     readiness());
      epoll_event event{};
      std::ignore = epoll_wait(sockets_.native_handle(), &event, 1, 0);
      const auto socket_if = [&](unsigned kinds) {
        return (event.events & kinds) != 0 ? event.data.fd : ARES_SOCKET_BAD;
      };
      ares_process_fd(channel(), socket_if(EPOLLIN | EPOLLERR | EPOLLHUP), socket_if(EPOLLOUT));
    }
    if (status != ARES_SUCCESS && status != ARES_ENODATA && status != ARES_ENOTFOUND) {
      throw Failure(Errc::service_unavailable, ares_strerror(*status));
    }
  }

  std::optional<int> status;
  std::vector<Address> addresses;
  std::string answer;

 private:
  static void watch(void* lookup, ares_socket_t socket, int reads, int writes) {
    const int sockets = static_cast<Lookup*>(lookup)->sockets_.native_handle();
    epoll_event event{(reads != 0 ? EPOLLIN : 0U) | (writes != 0 ? EPOLLOUT : 0U), {.fd = socket}};
    epoll_ctl(sockets, EPOLL_CTL_DEL, socket, nullptr);
    if (event.events != 0) epoll_ctl(sockets, EPOLL_CTL_ADD, socket, &event);
  }

  Task<void> readiness() {
    co_await sockets_.async_wait(asio::posix::stream_descriptor::wait_read, asio::use_awaitable);
  }

  asio::posix::stream_descriptor sockets_;         ///< An epoll set.
  Owned<ares_channeldata, ares_destroy> channel_;  ///< Last, since its end calls back.
};

void take_addresses(void* state, int status, int /*timeouts*/, ares_addrinfo* result) {
  auto& lookup = *static_cast<Lookup*>(state);
  const Owned<ares_addrinfo, ares_freeaddrinfo> found(result);
  lookup.status = status;
  for (const auto* node = found ? found->nodes : nullptr; node != nullptr; node = node->ai_next) {
    SocketAddress address;
    std::memcpy(address.data(), node->ai_addr, node->ai_addrlen);
    if (std::ranges::count(lookup.addresses, address.address()) == 0)
      lookup.addresses.push_back(address.address());
  }
}

void take_answer(void* state, int status, int /*timeouts*/, unsigned char* answer, int size) {
  auto& lookup = *static_cast<Lookup*>(state);
  lookup.status = status;
  if (status == ARES_SUCCESS) lookup.answer.assign(answer, answer + size);
}

}  // namespace

Task<std::vector<Address>> resolve(std::string name, bool wants_v6) {
  if (const std::optional<Address> address = parse_address(name)) co_return std::vector{*address};
  Lookup lookup(co_await asio::this_coro::executor);
  // To sort them, c-ares would connect a socket to each address.
  const ares_addrinfo_hints hints{.ai_flags = ARES_AI_NOSORT,
                                  .ai_family = wants_v6 ? AF_UNSPEC : AF_INET};
  ares_getaddrinfo(lookup.channel(), name.c_str(), nullptr, &hints, take_addresses, &lookup);
  co_await lookup.finish();
  std::vector<Address> v4_first;
  for (const auto is_of_version : {&Address::is_v4, &Address::is_v6}) {
    std::ranges::copy_if(lookup.addresses, std::back_inserter(v4_first), is_of_version);
  }
  co_return v4_first;
}

Task<std::optional<std::string>> query_records(std::string name, int type) {
  Lookup lookup(co_await asio::this_coro::executor);
  ares_query(lookup.channel(), name.c_str(), ns_c_in, type, take_answer, &lookup);
  co_await lookup.finish();
  if (lookup.status == ARES_ENOTFOUND) co_return std::nullopt;
  co_return std::move(lookup.answer);
}

}  // namespace airlock::net
