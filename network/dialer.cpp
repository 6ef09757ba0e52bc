#include "network/dialer.hpp"

#include <fmt/core.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include <boost/algorithm/string/trim.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/read.hpp>
#include <boost/asio/write.hpp>
#include <future>
#include <regex>
#include <thread>

#include "base/crypto.hpp"
#include "base/files.hpp"

namespace airlock {
namespace {

constexpr std::chrono::seconds connect_time_max{10};
constexpr std::chrono::seconds host_addresses_lifetime{1};
constexpr std::size_t proxy_answer_bytes_max = 8192;

Address address_in(const sockaddr* address) {
  return Address(ntohl(reinterpret_cast<const sockaddr_in*>(address)->sin_addr.s_addr));
}

std::vector<Address> host_addresses() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) throw_system_failure("list the host's addresses");
  const std::shared_ptr<ifaddrs> list(first, freeifaddrs);
  std::vector<Address> addresses;
  for (const ifaddrs* device = first; device != nullptr; device = device->ifa_next) {
    if (device->ifa_addr == nullptr || device->ifa_addr->sa_family != AF_INET) continue;
    addresses.push_back(address_in(device->ifa_addr));
  }
  return addresses;
}

// A connection takes two descriptors. Half of all are left for the log, the VMs and the API.
int connections_for_all() {
  rlimit descriptors{};
  if (getrlimit(RLIMIT_NOFILE, &descriptors) != 0) throw_system_failure("read a limit");
  return static_cast<int>(std::min<rlim_t>(descriptors.rlim_cur / 4, INT32_MAX));
}

std::vector<Address> look_up(const std::string& name) {
  const addrinfo hints{.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  const int error = getaddrinfo(name.c_str(), nullptr, &hints, &first);
  if (error == EAI_NONAME || error == EAI_NODATA) return {};
  if (error != 0) throw Failure(Errc::service_unavailable, gai_strerror(error));
  const std::shared_ptr<addrinfo> list(first, freeaddrinfo);
  std::vector<Address> addresses;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    addresses.push_back(address_in(entry->ai_addr));
  }
  return addresses;
}

NetworkPolicy ceiling_from(const std::vector<std::string>& texts) {
  NetworkPolicy ceiling;
  for (const std::string& text : texts) {
    const std::optional<Destination> destination = parse_destination(boost::trim_copy(text));
    if (!destination) {
      throw Failure(
          Errc::invalid_request,
          "--egress-ceiling: '" + text + "' is not none, a domain, *.domain, address or CIDR");
    }
    if (destination->value != "none") ceiling.allow.push_back(*destination);
  }
  return ceiling;
}

}  // namespace

Dialer::Dialer(Runtime runtime, const EgressSettings& settings, std::string_view server_key)
    : runtime_(std::move(runtime)),
      authority_(server_key),
      reserved_{host_addresses()},
      connections_(runtime_.io, connections_for_all()) {
  for (const std::string& text : settings.private_ranges) {
    const std::optional<AddressRange> range = parse_range(text);
    if (!range) {
      throw Failure(Errc::invalid_request,
                    "--allow-private: '" + text + "' is not an IPv4 address or range");
    }
    reserved_.exceptions.push_back(*range);
  }
  if (!settings.ceiling.empty()) ceiling_.emplace(ceiling_from(settings.ceiling));
  if (settings.proxy.empty()) return;
  const std::regex form(R"(http://(?:(.*)@)?([\w.-]+):(\d{1,5})/?)", std::regex::icase);
  std::smatch parts;
  // The message leaves the URL out, since it may hold a password.
  if (!std::regex_match(settings.proxy, parts, form) || std::stoi(parts[3]) > UINT16_MAX) {
    throw Failure(Errc::invalid_request, "--egress-proxy must be http://[USER:PASSWORD@]HOST:PORT");
  }
  proxy_ = {parts[2], std::stoi(parts[3])};
  if (parts[1].matched) {
    proxy_->authorization = "Proxy-Authorization: Basic " + to_base64(parts[1].str()) + "\r\n";
  }
}

Task<void> Dialer::require_public(std::string host, int /*port*/) {
  const std::vector<Address> addresses = co_await resolve(host);
  const EgressRules open({.allows_by_default = true}, ceiling());
  const auto is_open = [&](Address address) { return open.allows(address, host, reserved()); };
  if (addresses.empty() || !std::ranges::all_of(addresses, is_open)) {
    throw Failure(Errc::invalid_request, host + " is not a public address that can be reached");
  }
}

const ReservedAddresses& Dialer::reserved() {
  const Instant now = runtime_.clock.now();
  if (abs(now - host_examined_at_) >= host_addresses_lifetime) {
    // If the host is out of descriptors, keep the last list: a change of policy must not fail.
    if (auto found = attempt(host_addresses); found.error() == nullptr)
      reserved_.of_host = std::move(found.value());
    host_examined_at_ = now;
  }
  return reserved_;
}

// A thread for each, so that a name that is slow to answer holds up no other, nor the server's
// exit.
Task<std::vector<Address>> Dialer::resolve(std::string name) const {
  const auto done = std::make_shared<Descriptor>(eventfd(0, EFD_CLOEXEC));
  asio::posix::stream_descriptor watch(runtime_.io, fcntl(done->get(), F_DUPFD_CLOEXEC, 0));
  std::packaged_task<std::vector<Address>()> work([name] { return look_up(name); });
  std::future<std::vector<Address>> outcome = work.get_future();
  std::thread([done, work = std::move(work)]() mutable {
    work();
    eventfd_write(done->get(), 1);
  }).detach();
  while (outcome.wait_for(Duration::zero()) != std::future_status::ready) {
    co_await watch.async_wait(asio::posix::stream_descriptor::wait_read, asio::use_awaitable);
  }
  co_return outcome.get();
}

Task<TcpSocket> Dialer::dial(std::vector<Address> addresses, std::string name, int port) const {
  if (!proxy_) return connect(std::move(addresses), port);
  const std::string host = name.empty() ? addresses.at(0).to_string() : name;
  return runtime_.clock.within(3 * connect_time_max, tunnel(fmt::format("{}:{}", host, port)),
                               {Errc::service_unavailable, "the proxy did not answer"});
}

Task<TcpSocket> Dialer::connect(std::vector<Address> addresses, int port) const {
  for (const Address& address : addresses) {
    TcpSocket socket(runtime_.io);
    const auto reach = [&]() -> Task<void> {
      co_await socket.async_connect({address, static_cast<std::uint16_t>(port)},
                                    asio::use_awaitable);
    };
    if (!co_await error_from(runtime_.clock.within(connect_time_max, reach(), {})))
      co_return socket;
  }
  throw Failure(Errc::service_unavailable, "no address could be reached");
}

Task<TcpSocket> Dialer::tunnel(std::string target) const {
  TcpSocket socket = co_await connect(co_await resolve(proxy_->host), proxy_->port);
  const std::string request =
      fmt::format("CONNECT {0} HTTP/1.1\r\nHost: {0}\r\n{1}\r\n", target, proxy_->authorization);
  co_await asio::async_write(socket, asio::buffer(request), asio::use_awaitable);
  // A byte at a time, since the target's own greeting may follow at once.
  std::string answer;
  while (!answer.ends_with("\r\n\r\n")) {
    if (answer.size() >= proxy_answer_bytes_max) {
      throw Failure(Errc::forbidden, "the proxy's answer is too long");
    }
    co_await asio::async_read(socket, asio::dynamic_buffer(answer), asio::transfer_exactly(1),
                              asio::use_awaitable);
  }
  if (answer.starts_with("HTTP/1.0 2") || answer.starts_with("HTTP/1.1 2")) co_return socket;
  throw Failure(Errc::forbidden, "the proxy refused");
}

}  // namespace airlock
