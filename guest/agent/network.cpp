#include "guest/agent/network.hpp"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/ipv6.h>
#include <net/if.h>
#include <net/route.h>
#include <sys/ioctl.h>

#include <bit>
#include <filesystem>

#include "guest/agent/posix.hpp"
#include "guest/protocol/network.hpp"

namespace airlock::guest {
namespace {

sockaddr address_of(const char* text) {
  return std::bit_cast<sockaddr>(sockaddr_in{.sin_family = AF_INET, .sin_addr = {inet_addr(text)}});
}

void configure(const Descriptor& control, std::string_view device, unsigned long setting,
               ifreq request) {
  device.copy(request.ifr_name, IFNAMSIZ);
  check(ioctl(control.number(), setting, &request), "set up the network device", device);
}

void add_ipv6(const Descriptor& control) try {
  const int device = static_cast<int>(if_nametoindex("eth0"));
  in6_ifreq address{.ifr6_prefixlen = protocol::network_prefix_v6, .ifr6_ifindex = device};
  inet_pton(AF_INET6, protocol::guest_address_v6, &address.ifr6_addr);
  check(ioctl(control.number(), SIOCSIFADDR, &address), "add the IPv6 address");
  in6_rtmsg route{.rtmsg_flags = RTF_UP | RTF_GATEWAY, .rtmsg_ifindex = device};
  inet_pton(AF_INET6, protocol::gateway_address_v6, &route.rtmsg_gateway);
  check(ioctl(control.number(), SIOCADDRT, &route), "add the default IPv6 route");
} catch (const std::system_error& error) {
  report(error.what());
}

// Rewrites resolv.conf: an image's own names the resolver of its build, or is a dangling link.
void name_resolver() try {
  constexpr const char* path = "/etc/resolv.conf";
  const std::string wanted = std::string("nameserver ") + protocol::gateway_address + '\n';
  if (is_regular_file(std::filesystem::symlink_status(path)) && read_file(path) == wanted) return;
  std::filesystem::create_directories("/etc");
  std::filesystem::remove(path);
  overwrite(open_file(path, O_WRONLY | O_CREAT), wanted);
} catch (const std::system_error& error) {
  report(error.what());
}

}  // namespace

void set_up_network() {
  const Descriptor control(check(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "make a socket"));
  configure(control, "lo", SIOCSIFFLAGS, {.ifr_ifru = {.ifru_flags = IFF_UP}});
  const Descriptor control_v6(socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (control_v6.is_open()) {
    // The link has nobody else on it, and an idle guest should send nothing.
    write_setting("/proc/sys/net/ipv6/conf/eth0/accept_dad", "0");
    write_setting("/proc/sys/net/ipv6/conf/eth0/accept_ra", "0");
  }
  configure(control, "eth0", SIOCSIFMTU, {.ifr_ifru = {.ifru_mtu = protocol::network_mtu}});
  configure(control, "eth0", SIOCSIFADDR,
            {.ifr_ifru = {.ifru_addr = address_of(protocol::guest_address)}});
  configure(control, "eth0", SIOCSIFNETMASK,
            {.ifr_ifru = {.ifru_netmask = address_of(protocol::network_mask)}});
  configure(control, "eth0", SIOCSIFFLAGS, {.ifr_ifru = {.ifru_flags = IFF_UP}});
  rtentry route{.rt_dst = address_of("0.0.0.0"),
                .rt_gateway = address_of(protocol::gateway_address),
                .rt_genmask = address_of("0.0.0.0"),
                .rt_flags = RTF_UP | RTF_GATEWAY};
  check(ioctl(control.number(), SIOCADDRT, &route), "add the default route");
  if (control_v6.is_open()) add_ipv6(control_v6);
  name_resolver();
}

}  // namespace airlock::guest
