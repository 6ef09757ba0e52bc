#include "http/cluster/peer_links.hpp"

#include <boost/asio/connect.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/write.hpp>
#include <boost/url/parse.hpp>

#include "base/socket_stream.hpp"
#include "http/transport/answer_reader.hpp"
#include "http/transport/tls.hpp"
#include "http/transport/wire.hpp"

namespace airlock::http {
namespace {

using asio::ip::tcp;

constexpr std::chrono::seconds dial_timeout{3};
constexpr std::chrono::seconds probe_interval{2};
constexpr std::chrono::seconds probe_timeout{5};
constexpr std::size_t idle_links_max = 64;
constexpr std::size_t usual_read_bytes = 4 * 1024;
constexpr std::size_t flood_read_bytes = 128 * 1024;

Error peer_timed_out() { return {Errc::service_unavailable, "timed out"}; }

}  // namespace

PeerLink::PeerLink(tcp::socket socket, std::shared_ptr<Group> group)
    : socket_(std::move(socket)), group_(std::move(group)) {
  group_->open.insert(this);
}

Task<std::string> PeerLink::read() {
  std::string bytes(is_flooded_ ? flood_read_bytes : usual_read_bytes, 0);
  boost::system::error_code error;
  bytes.resize(co_await socket_.async_read_some(asio::buffer(bytes),
                                                asio::redirect_error(asio::use_awaitable, error)));
  if (error && error != asio::error::eof) throw boost::system::system_error(error);
  if (is_cut_) throw Failure(peer_timed_out());
  is_flooded_ = bytes.size() >= usual_read_bytes;
  if (!error) group_->was_heard = true;
  co_return bytes;
}

Task<void> PeerLink::write(std::string bytes) {
  co_await asio::async_write(socket_, asio::buffer(bytes), asio::use_awaitable);
}

Task<void> PeerLink::finish() {
  boost::system::error_code gone_already;
  std::ignore = socket_.shutdown(tcp::socket::shutdown_send, gone_already);
  co_return;
}

Task<void> PeerLink::borrow_for(Task<void> work) {
  const auto move_to = [this](const Executor& thread) {
    const std::lock_guard lock(moving_);
    socket_ = moved_to(thread, socket_);
  };
  const ScopeExit give_back(std::bind_front(move_to, socket_.get_executor()));
  move_to(co_await asio::this_coro::executor);
  co_await std::move(work);
}

void PeerLink::cut() {
  const std::lock_guard lock(moving_);
  is_cut_ = true;
  shutdown(socket_.native_handle(), SHUT_RDWR);
}

bool PeerLink::is_open_and_quiet() {
  char next = 0;
  return recv(socket_.native_handle(), &next, 1, MSG_PEEK | MSG_DONTWAIT) < 0 && errno == EAGAIN;
}

Task<std::shared_ptr<PeerLink>> PeerLinks::take(std::string url) {
  if (const auto known = destinations_.find(url); known != destinations_.end()) {
    for (auto& idle = known->second.idle; !idle.empty();) {
      std::shared_ptr<PeerLink> link = std::move(idle.back());
      idle.pop_back();
      if (link->is_open_and_quiet()) co_return link;
    }
  }
  tcp::socket socket = co_await runtime_.clock.within(dial_timeout, dial(url), peer_timed_out());
  const auto [entry, is_new] = destinations_.try_emplace(url);
  if (is_new) {
    entry->second.group = std::make_shared<PeerLink::Group>();
    entry->second.group->url = url;
  }
  std::shared_ptr<PeerLink> link(new PeerLink(std::move(socket), entry->second.group));
  if (is_new) spawn(runtime_.io, watch(url));
  co_return link;
}

void PeerLinks::give_back(std::shared_ptr<PeerLink> link) {
  auto& idle = destinations_.at(link->group_->url).idle;
  link->idle_since_ = runtime_.clock.now();
  link->is_flooded_ = false;
  if (idle.size() < idle_links_max) idle.push_back(std::move(link));
}

void PeerLinks::drop_idle(const std::string& url) {
  if (const auto known = destinations_.find(url); known != destinations_.end()) {
    known->second.idle.clear();
  }
}

Task<tcp::socket> PeerLinks::dial(std::string url) const {
  const auto parsed = boost::urls::parse_uri(url);
  if (!parsed) throw Failure(Errc::invalid_request, url + " is not a URL");
  const bool is_secure = parsed->scheme_id() == boost::urls::scheme::https;
  const std::string host = parsed->host_address();
  const std::uint16_t usual_port = is_secure ? 443 : 80;
  const std::uint16_t port = parsed->has_port() ? parsed->port_number() : usual_port;

  tcp::socket socket(runtime_.io);
  // Asio looks up one name at a time, which an address need not wait for.
  if (parsed->host_type() != boost::urls::host_type::name) {
    co_await socket.async_connect({asio::ip::make_address(host), port}, asio::use_awaitable);
  } else {
    tcp::resolver resolver(runtime_.io);
    const auto addresses =
        co_await resolver.async_resolve(host, std::to_string(port), asio::use_awaitable);
    co_await asio::async_connect(socket, addresses, asio::use_awaitable);
  }
  socket.set_option(tcp::no_delay(true));
  probe_when_quiet(socket);
  if (is_secure) {
    socket = co_await start_client_tls(std::move(socket), data_thread(), host, ca_file_);
  }
  co_return socket;
}

Task<void> PeerLinks::watch(std::string url) {
  Destination& destination = destinations_.at(url);
  PeerLink::Group& group = *destination.group;
  while (!group.open.empty()) {
    group.was_heard = false;
    co_await runtime_.clock.sleep(probe_interval);
    const Instant stale = runtime_.clock.now() - idle_time_max;
    std::erase_if(destination.idle, [&](const auto& link) { return link->idle_since_ < stale; });
    if (group.was_heard || group.open.size() == destination.idle.size()) continue;

    // A node that is merely busy may be slow to accept, so it counts as down only after the whole
    // timeout.
    const auto insist = [&]() -> Task<void> {
      while (co_await error_from(probe(url))) co_await runtime_.clock.sleep(probe_timeout / 5);
    };
    if (co_await runtime_.clock.finishes_within(probe_timeout, insist()) || group.was_heard)
      continue;
    destination.idle.clear();
    for (PeerLink* link : group.open) link->cut();
  }
  destinations_.erase(url);
}

Task<void> PeerLinks::probe(std::string url) {
  std::shared_ptr<PeerLink> link = co_await take(std::move(url));
  co_await link->write(probe_);
  AnswerReader answer(*link, true);
  co_await answer.read_head();
  if (answer.leaves_server_reusable()) give_back(std::move(link));
}

}  // namespace airlock::http
