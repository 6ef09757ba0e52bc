#include "network/dialer.hpp"

#include <fmt/core.h>
#include <ifaddrs.h>
#include <sys/resource.h>
#include <boost/algorithm/string/trim.hpp>
#include <regex>

#include "base/crypto.hpp"
#include "base/files.hpp"
#include "network/dns/resolver.hpp"
#include "network/owned.hpp"

namespace airlock {
namespace {

constexpr std::chrono::seconds host_addresses_lifetime{1};
constexpr std::size_t addresses_per_service_max = 64;

// A connection takes two descriptors, and more while its pipes are full. Half of all are left for
// the log, the VMs and the API.
std::int64_t connections_for_all() {
  rlimit descriptors{};
  if (getrlimit(RLIMIT_NOFILE, &descriptors) != 0) throw_system_failure("read a limit");
  return static_cast<std::int64_t>(std::min<rlim_t>(descriptors.rlim_cur / 8, INT32_MAX));
}

std::vector<AddressRange> ranges_from(const std::vector<std::string>& texts, const char* flag) {
  std::vector<AddressRange> ranges;
  for (const std::string& text : texts) {
    const std::optional<AddressRange> range = AddressRange::parse(boost::trim_copy(text));
    if (!range)
      throw Failure(Errc::invalid_request,
                    fmt::format("{}: '{}' is not an address or a CIDR range", flag, text));
    ranges.push_back(*range);
  }
  return ranges;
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

UpstreamProxy proxy_from(const std::string& url) {
  const std::regex form(R"(http://(?:(.*)@)?([\w.-]+):(\d{1,5})/?)", std::regex::icase);
  std::smatch parts;
  // The message leaves the URL out, since it may hold a password.
  if (!std::regex_match(url, parts, form) || std::stoi(parts[3]) > UINT16_MAX) {
    throw Failure(Errc::invalid_request, "--egress-proxy must be http://[USER:PASSWORD@]HOST:PORT");
  }
  return {
      parts[2], std::stoi(parts[3]),
      parts[1].matched ? "Proxy-Authorization: Basic " + to_base64(parts[1].str()) + "\r\n" : ""};
}

std::optional<Destination> service_at(std::string_view url) {
  const int usual_port = url.starts_with("https://") ? 443 : 80;
  if (const std::size_t scheme = url.find("://"); scheme != std::string::npos)
    url.remove_prefix(scheme + 3);
  url = url.substr(0, url.find('/'));
  std::optional<Destination> service = parse_destination(url.substr(url.rfind('@') + 1));
  if (service && service->ports.empty()) service->ports = {usual_port};
  return service;
}

}  // namespace

Dialer::Dialer(const EgressSettings& settings, std::string_view server_key)
    : authority_(server_key),
      bandwidth_mbit_(settings.bandwidth_mbit),
      slots_(connections_for_all()),
      free_slots_(std::make_shared<std::atomic<std::int64_t>>(slots_)),
      reserved_(std::make_shared<ReservedAddresses>(
          ReservedAddresses{.exceptions = ranges_from(settings.private_ranges, "--allow-private"),
                            .of_operator = ranges_from(settings.reserved, "--reserve")})) {
  if (!settings.ceiling.empty()) ceiling_.emplace(ceiling_from(settings.ceiling));
  if (!settings.proxy.empty()) proxy_ = proxy_from(settings.proxy);
  examine_host();
}

void Dialer::examine_host() {
  const auto now = std::chrono::steady_clock::now();
  ifaddrs* first = nullptr;
  // If the host is out of descriptors, the last list stays.
  if (now < examine_host_at_ || getifaddrs(&first) != 0) return;
  examine_host_at_ = now + host_addresses_lifetime;
  const Owned<ifaddrs, freeifaddrs> list(first);
  ReservedAddresses next = *reserved_;
  next.of_host.clear();
  has_ipv6_ = false;
  for (const ifaddrs* device = first; device != nullptr; device = device->ifa_next) {
    const int family = device->ifa_addr != nullptr ? device->ifa_addr->sa_family : AF_UNSPEC;
    if (family != AF_INET && family != AF_INET6) continue;
    SocketAddress own;
    std::memcpy(own.data(), device->ifa_addr,
                family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6));
    const Address address = own.address();
    next.of_host.emplace_back(address);
    if (address.is_v6() && !address.is_loopback() && !address.to_v6().is_link_local())
      has_ipv6_ = true;
  }
  reserved_ = std::make_shared<ReservedAddresses>(std::move(next));
}

std::shared_ptr<const ReservedAddresses> Dialer::reserved() {
  const std::lock_guard lock(mutex_);
  examine_host();
  return reserved_;
}

bool Dialer::has_ipv6() {
  const std::lock_guard lock(mutex_);
  examine_host();
  return has_ipv6_;
}

Task<void> Dialer::reserve_services(std::vector<std::string> urls) {
  std::vector<std::pair<Destination, std::vector<Address>>> found;
  for (const std::string& url : urls) {
    const std::optional<Destination> service = service_at(url);
    if (!service) continue;
    found.emplace_back(*service, std::vector<Address>());
    try {
      found.back().second = co_await net::resolve(service->value, true);
    } catch (const Failure& failure) {
      spdlog::debug("{} keeps the addresses that it had: {}", service->value, failure.what());
    }
  }
  const std::lock_guard lock(mutex_);
  ReservedAddresses next{reserved_->of_host, reserved_->exceptions, reserved_->of_operator};
  std::map<std::string, std::deque<Address>> kept;
  for (const auto& [service, addresses] : found) {
    std::deque<Address>& known = service_addresses_[service.value];
    for (const Address& address : addresses) {
      std::erase(known, address);
      known.push_front(address);
    }
    known.resize(std::min(known.size(), addresses_per_service_max));
    kept[service.value] = known;
    for (const Address& address : known) next.services.emplace_back(address, service.ports.front());
    if (service.is_name()) next.service_names.push_back(service.value);
  }
  service_addresses_ = std::move(kept);
  reserved_ = std::make_shared<ReservedAddresses>(std::move(next));
}

Task<std::vector<Address>> Dialer::require_public(std::string host, int port) {
  const Failure refusal(Errc::invalid_request,
                        host + " is not a public address that can be reached");
  const EgressRules open({.allows_by_default = true}, ceiling());
  const bool is_name = !parse_address(host);
  if (is_name &&
      (!open.allows_name(host) || std::ranges::count(reserved()->service_names, host) > 0))
    throw Failure(refusal);
  std::vector<Address> addresses;
  try {
    addresses = co_await net::resolve(host, has_ipv6());
  } catch (const Failure&) {
    throw Failure(refusal);
  }
  const auto is_denied = [&](const Address& address) {
    return open.permission(address, port, is_name ? host : "", *reserved()) == Permission::denied;
  };
  if (addresses.empty() || std::ranges::any_of(addresses, is_denied)) throw Failure(refusal);
  co_return addresses;
}

Dialer::Slot Dialer::take_slot(std::size_t held) {
  constexpr std::size_t few = 16;
  Slot slot([free = free_slots_] { ++*free; });
  if (--*free_slots_ < (held < few ? 0 : slots_ / 4)) slot.reset();
  return slot;
}

}  // namespace airlock
