#include "vmm-adapter/jail/gate.hpp"

#include <arpa/inet.h>
#include <linux/netlink.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>

#include <bit>

#include "guest/protocol/network.hpp"
#include "vmm-adapter/jail/redirect_rules.hpp"

namespace airlock {
namespace {

constexpr std::uint16_t gate_tcp_port = 1;
constexpr std::uint16_t gate_dns_port = 53;
constexpr int gate_backlog = 256;

/// A socket stays in the namespace that it was made in, whoever uses it.
Descriptor socket_inside(const Process& vmm, int family, int type, int protocol = 0) {
  int made = -1;
  vmm.run_inside(CLONE_NEWNET, "make a socket in the VM's network", [&] {
    made = socket(family, type | SOCK_CLOEXEC, protocol);
    return made >= 0;
  });
  return Descriptor(made);
}

void bind_gate(const Descriptor& gate, std::uint16_t port) {
  const auto address =
      std::bit_cast<sockaddr>(sockaddr_in{.sin_family = AF_INET,
                                          .sin_port = htons(port),
                                          .sin_addr = {inet_addr(protocol::gateway_address)}});
  // The previous server's connections may still be in TIME_WAIT.
  const int yes = 1;
  if (setsockopt(gate.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes) != 0 ||
      bind(gate.get(), &address, sizeof address) != 0) {
    throw_system_failure("bind the VM's gate");
  }
}

}  // namespace

void redirect_to_gate(const Process& vmm) {
  const Descriptor control = socket_inside(vmm, AF_INET, SOCK_DGRAM);
  // Loopback is otherwise unused here, so it is brought up to mark that the rules are in place.
  ifreq loopback{.ifr_ifrn = {"lo"}};
  if (ioctl(control.get(), SIOCGIFFLAGS, &loopback) != 0) {
    throw_system_failure("examine the VM's network");
  }
  if ((loopback.ifr_flags & IFF_UP) != 0) return;
  add_redirect_rules(socket_inside(vmm, AF_NETLINK, SOCK_RAW, NETLINK_NETFILTER).get(),
                     gate_tcp_port, gate_dns_port);
  loopback.ifr_flags = IFF_UP;
  if (ioctl(control.get(), SIOCSIFFLAGS, &loopback) != 0) {
    throw_system_failure("set up the VM's network");
  }
}

EgressSockets listen_at_gate(const Process& vmm) {
  EgressSockets gate{socket_inside(vmm, AF_INET, SOCK_STREAM),
                     socket_inside(vmm, AF_INET, SOCK_DGRAM)};
  bind_gate(gate.tcp, gate_tcp_port);
  bind_gate(gate.dns, gate_dns_port);
  if (listen(gate.tcp.get(), gate_backlog) != 0) throw_system_failure("listen at the VM's gate");
  return gate;
}

}  // namespace airlock
