#include "vmm-adapter/jail/helper/network.hpp"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <sched.h>
#include <spawn.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <bit>

#include "guest/protocol/network.hpp"
#include "vmm-adapter/jail/helper/system.hpp"
#include "vmm-adapter/jail/plan.hpp"

namespace airlock::jail {
namespace {

constexpr int tcp_port = 1;
constexpr int dns_port = 53;

sockaddr address_of(const char* text, int port = 0) {
  return std::bit_cast<sockaddr>(
      sockaddr_in{.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {inet_addr(text)}});
}

ifreq ask_device(std::string_view device, unsigned long question, ifreq request = {}) {
  static const int control = check(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "make a socket");
  device.copy(request.ifr_name, IFNAMSIZ);
  check(ioctl(control, question, &request), "set up " + std::string(device));
  return request;
}

int bind_gate(int type, int port) {
  const int gate = check(socket(AF_INET, type | SOCK_CLOEXEC, 0), "make a socket");
  // The last server's connections may linger.
  const int yes = 1;
  check(setsockopt(gate, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes), "set up a socket");
  const sockaddr address = address_of(protocol::gateway_address, port);
  check(bind(gate, &address, sizeof address), "bind the gate");
  return gate;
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

  // Always the same, since a restored guest remembers it.
  const sockaddr hardware{ARPHRD_ETHER, {6, 0, 0, 0, 0, 1}};
  ask_device(tap_name, SIOCSIFHWADDR, {.ifr_ifru = {.ifru_hwaddr = hardware}});
  ask_device(tap_name, SIOCSIFMTU, {.ifr_ifru = {.ifru_mtu = protocol::network_mtu}});
  ask_device(tap_name, SIOCSIFADDR,
             {.ifr_ifru = {.ifru_addr = address_of(protocol::gateway_address)}});
  ask_device(tap_name, SIOCSIFNETMASK,
             {.ifr_ifru = {.ifru_netmask = address_of(protocol::network_mask)}});
  ask_device(tap_name, SIOCSIFFLAGS, {.ifr_ifru = {.ifru_flags = IFF_UP}});
}

void redirect_to_gate(const std::string& nft) {
  // Loopback has no other use here, so being up is the sign that this has been done.
  if ((ask_device("lo", SIOCGIFFLAGS).ifr_flags & IFF_UP) != 0) return;
  std::string program = nft;
  std::string rules =
      "table ip airlock { chain gate { type nat hook prerouting priority dstnat; "
      "udp dport 53 redirect to :" +
      std::to_string(dns_port) + "; meta l4proto tcp redirect to :" + std::to_string(tcp_port) +
      "; }; }";
  const std::array<char*, 3> argv{program.data(), rules.data()};
  const std::array<char*, 1> environment{};
  pid_t child = 0;
  errno = posix_spawn(&child, argv[0], nullptr, nullptr, argv.data(), environment.data());
  check(-errno, "start " + nft);
  int status = 0;
  check(waitpid(child, &status, 0), "wait for " + nft);
  if (status != 0) throw std::runtime_error("nft could not set the redirection");
  ask_device("lo", SIOCSIFFLAGS, {.ifr_ifru = {.ifru_flags = IFF_UP}});
}

void open_gate(const std::string& nft) {
  // The first fails if the VMM has no user namespace of its own.
  if (setns(gate_vmm_descriptor, CLONE_NEWUSER | CLONE_NEWNET) != 0) {
    check(setns(gate_vmm_descriptor, CLONE_NEWNET), "enter the VM's network");
  }
  redirect_to_gate(nft);
  const std::array sockets{bind_gate(SOCK_STREAM, tcp_port), bind_gate(SOCK_DGRAM, dns_port)};
  check(listen(sockets[0], 256), "listen at the gate");

  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof sockets)> control{};
  const msghdr message{.msg_control = control.data(), .msg_controllen = control.size()};
  cmsghdr* header = CMSG_FIRSTHDR(&message);
  *header = {
      .cmsg_len = CMSG_LEN(sizeof sockets), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  std::memcpy(CMSG_DATA(header), sockets.data(), sizeof sockets);
  check(sendmsg(gate_reply_descriptor, &message, 0), "hand over the gate");
}

}  // namespace airlock::jail
