#include "guest/agent/network.hpp"

#include <arpa/inet.h>
#include <fcntl.h>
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
  // The gateway speaks only IPv4, and an idle guest should send nothing.
  write_setting("/proc/sys/net/ipv6/conf/eth0/disable_ipv6", "1");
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
  name_resolver();
}

}  // namespace airlock::guest
