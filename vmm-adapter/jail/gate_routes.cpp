#include "vmm-adapter/jail/gate_routes.hpp"

#include <arpa/inet.h>
#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>
#include <netinet/ether.h>
#include <array>

#include "base/files.hpp"
#include "guest/protocol/network.hpp"
#include "vmm-adapter/driver.hpp"

namespace airlock {
namespace {

constexpr std::uint32_t loopback_device = 1;

class RouteRequest {
 public:
  template <class Header>
  RouteRequest(std::uint16_t type, const Header& header) {
    message_->nlmsg_type = type;
    message_->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | NLM_F_CREATE | NLM_F_REPLACE;
    std::memcpy(mnl_nlmsg_put_extra_header(message_, sizeof header), &header, sizeof header);
  }

  template <class Value>
  RouteRequest& with(std::uint16_t attribute, const Value& value) {
    mnl_attr_put(message_, attribute, sizeof value, &value);
    return *this;
  }

  /// Sets errno if it fails.
  bool send_to(int netlink) {
    if (send(netlink, message_, message_->nlmsg_len, 0) < 0) return false;
    const ssize_t size = recv(netlink, buffer_.data(), buffer_.size(), 0);
    return size > 0 && mnl_cb_run(buffer_.data(), size, 0, 0, nullptr, nullptr) >= 0;
  }

 private:
  alignas(nlmsghdr) std::array<char, 512> buffer_{};
  nlmsghdr* message_ = mnl_nlmsg_put_header(buffer_.data());
};

rtmsg local_default_route(unsigned char family) {
  return {.rtm_family = family,
          .rtm_table = RT_TABLE_MAIN,
          .rtm_protocol = RTPROT_STATIC,
          .rtm_scope = RT_SCOPE_HOST,
          .rtm_type = RTN_LOCAL};
}

in6_addr v6_address(const char* text) {
  in6_addr address{};
  inet_pton(AF_INET6, text, &address);
  return address;
}

bool add_v6_routes(int netlink, int tap_index) {
  const ifaddrmsg address{.ifa_family = AF_INET6,
                          .ifa_prefixlen = protocol::network_prefix_v6,
                          .ifa_flags = IFA_F_NODAD,
                          .ifa_index = static_cast<unsigned>(tap_index)};
  // To ask for the guest's MAC address would need a link-local one, which takes a second to settle.
  const ndmsg neighbour{
      .ndm_family = AF_INET6, .ndm_ifindex = tap_index, .ndm_state = NUD_PERMANENT};
  ether_addr mac{};
  ether_aton_r(guest_mac, &mac);
  return RouteRequest(RTM_NEWADDR, address)
             .with(IFA_LOCAL, v6_address(protocol::gateway_address_v6))
             .send_to(netlink) &&
         RouteRequest(RTM_NEWNEIGH, neighbour)
             .with(NDA_DST, v6_address(protocol::guest_address_v6))
             .with(NDA_LLADDR, mac)
             .send_to(netlink) &&
         RouteRequest(RTM_NEWROUTE, local_default_route(AF_INET6))
             .with(RTA_OIF, loopback_device)
             .send_to(netlink);
}

}  // namespace

void add_gate_routes(int netlink, int tap_index) {
  if (!RouteRequest(RTM_NEWROUTE, local_default_route(AF_INET))
           .with(RTA_OIF, loopback_device)
           .with(RTA_PREFSRC, inet_addr(protocol::gateway_address))
           .send_to(netlink)) {
    throw_system_failure("add a route in the VM's network");
  }
  // These two say that the kernel has no IPv6, or that it is switched off.
  if (!add_v6_routes(netlink, tap_index) && errno != EOPNOTSUPP && errno != EACCES) {
    throw_system_failure("set up IPv6 in the VM's network");
  }
}

}  // namespace airlock
