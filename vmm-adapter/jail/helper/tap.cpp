#include "vmm-adapter/jail/helper/tap.hpp"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <bit>

#include "guest/protocol/network.hpp"
#include "vmm-adapter/jail/helper/system.hpp"
#include "vmm-adapter/jail/plan.hpp"

namespace airlock::jail {
namespace {

sockaddr address_of(const char* text) {
  return std::bit_cast<sockaddr>(sockaddr_in{.sin_family = AF_INET, .sin_addr = {inet_addr(text)}});
}

void set_up_tap(unsigned long setting, ifreq request) {
  static const int control = check(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "make a socket");
  std::string_view(tap_name).copy(request.ifr_name, IFNAMSIZ);
  check(ioctl(control, setting, &request), "set up the tap device");
}

}  // namespace

void make_tap(unsigned owner) {
  const int tun = check(open("/dev/net/tun", O_RDWR | O_CLOEXEC), "open /dev/net/tun");
  ifreq request{.ifr_ifru = {.ifru_flags = IFF_TAP | IFF_NO_PI}};
  std::string_view(tap_name).copy(request.ifr_name, IFNAMSIZ);
  check(ioctl(tun, TUNSETIFF, &request), "make a tap device");
  check(ioctl(tun, TUNSETOWNER, owner), "hand over the tap device");
  check(ioctl(tun, TUNSETPERSIST, 1), "keep the tap device");
  close(tun);

  // A fixed MAC address, since a restored guest still has it in its ARP cache.
  const sockaddr hardware{ARPHRD_ETHER, {6, 0, 0, 0, 0, 1}};
  set_up_tap(SIOCSIFHWADDR, {.ifr_ifru = {.ifru_hwaddr = hardware}});
  set_up_tap(SIOCSIFMTU, {.ifr_ifru = {.ifru_mtu = protocol::network_mtu}});
  set_up_tap(SIOCSIFADDR, {.ifr_ifru = {.ifru_addr = address_of(protocol::gateway_address)}});
  set_up_tap(SIOCSIFNETMASK, {.ifr_ifru = {.ifru_netmask = address_of(protocol::network_mask)}});
  set_up_tap(SIOCSIFFLAGS, {.ifr_ifru = {.ifru_flags = IFF_UP}});
}

}  // namespace airlock::jail
