#include "vmm-adapter/jail/gate.hpp"

#include <linux/filter.h>
#include <linux/netlink.h>
#include <net/if.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <sys/ioctl.h>

#include "guest/protocol/network.hpp"
#include "vmm-adapter/jail/gate_routes.hpp"
#include "vmm-adapter/jail/plan.hpp"
#include "vmm-adapter/jail/redirect_rules.hpp"

namespace airlock {
namespace {

constexpr int gate_backlog = 1024;
constexpr int gate_buffer_bytes = 4 * 1024 * 1024;  // The kernel lowers it to its own limit.
constexpr std::uint32_t tcp_flags_offset = 13;

template <class Value>
bool set_option(const Descriptor& socket, int level, int name, const Value& value) {
  return setsockopt(socket.get(), level, name, &value, sizeof value) == 0;
}

/// Makes `socket` get the guest's SYNs and nothing else, or everything else and not those.
/// The server's own copy of a SYN has a mark, and so counts as something else.
bool filter_syns(const Descriptor& socket, bool keeps_syns, bool sees_ip_header) {
  const auto verdict = [](bool keeps) {
    return sock_filter{BPF_RET | BPF_K, 0, 0, keeps ? ~0U : 0};
  };
  std::array program{
      sock_filter{BPF_LD | BPF_W | BPF_ABS, 0, 0, static_cast<unsigned>(SKF_AD_OFF + SKF_AD_MARK)},
      sock_filter{BPF_JMP | BPF_JEQ | BPF_K, 5, 0, gate_mark},
      sees_ip_header ? sock_filter{BPF_LDX | BPF_B | BPF_MSH} : sock_filter{BPF_LDX | BPF_IMM},
      sock_filter{BPF_LD | BPF_B | BPF_IND, 0, 0, tcp_flags_offset},
      sock_filter{BPF_ALU | BPF_AND | BPF_K, 0, 0, TH_SYN | TH_ACK | TH_RST},
      sock_filter{BPF_JMP | BPF_JEQ | BPF_K, 0, 1, TH_SYN},
      verdict(keeps_syns),
      verdict(!keeps_syns)};
  return set_option(socket, SOL_SOCKET, SO_ATTACH_FILTER,
                    sock_fprog{program.size(), program.data()});
}

bool bind_transparently(const Descriptor& socket, int family) {
  const sockaddr_in v4{.sin_family = AF_INET, .sin_port = htons(gate_port)};
  const sockaddr_in6 v6{.sin6_family = AF_INET6, .sin6_port = htons(gate_port)};
  // The last gateway's sockets may not be closed yet.
  if (!set_option(socket, SOL_SOCKET, SO_REUSEPORT, 1)) return false;
  if (family == AF_INET) {
    return set_option(socket, SOL_IP, IP_TRANSPARENT, 1) &&
           bind(socket.get(), reinterpret_cast<const sockaddr*>(&v4), sizeof v4) == 0;
  }
  return set_option(socket, SOL_IPV6, IPV6_TRANSPARENT, 1) &&
         set_option(socket, SOL_IPV6, IPV6_V6ONLY, 1) &&
         bind(socket.get(), reinterpret_cast<const sockaddr*>(&v6), sizeof v6) == 0;
}

/// Runs in the VMM's namespace. A socket stays in the one that it was made in, whoever uses it.
bool open_gate_sockets(GateSockets& gate, int family) {
  const auto make = [&](Descriptor& made, int type, int protocol) {
    made = Descriptor(socket(family, type | SOCK_CLOEXEC | SOCK_NONBLOCK, protocol));
    return static_cast<bool>(made);
  };
  const bool is_v4 = family == AF_INET;
  const int level = is_v4 ? SOL_IP : SOL_IPV6;
  return make(gate.tcp, SOCK_STREAM, 0) && filter_syns(gate.tcp, false, false) &&
         bind_transparently(gate.tcp, family) && listen(gate.tcp.get(), gate_backlog) == 0 &&
         make(gate.udp, SOCK_DGRAM, 0) &&
         set_option(gate.udp, level, is_v4 ? IP_RECVORIGDSTADDR : IPV6_RECVORIGDSTADDR, 1) &&
         set_option(gate.udp, SOL_SOCKET, SO_RCVBUF, gate_buffer_bytes) &&
         bind_transparently(gate.udp, family) && make(gate.raw, SOCK_RAW, IPPROTO_TCP) &&
         filter_syns(gate.raw, true, is_v4) &&
         set_option(gate.raw, level, is_v4 ? IP_HDRINCL : IPV6_HDRINCL, 1) &&
         (is_v4 || set_option(gate.raw, level, IPV6_RECVPKTINFO, 1)) &&
         set_option(gate.raw, SOL_SOCKET, SO_RCVBUF, gate_buffer_bytes) &&
         set_option(gate.raw, SOL_SOCKET, SO_MARK, gate_mark);
}

Descriptor netlink_inside(const Process& vmm, int protocol) {
  int made = -1;
  vmm.run_inside(CLONE_NEWNET, "make a socket in the VM's network", [&] {
    made = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, protocol);
    return made >= 0;
  });
  return Descriptor(made);
}

}  // namespace

void redirect_to_gate(const Process& vmm) {
  const Descriptor routing = netlink_inside(vmm, NETLINK_ROUTE);
  const auto control = [&](std::string_view device, unsigned long setting, ifreq request = {}) {
    device.copy(request.ifr_name, IFNAMSIZ - 1);
    if (ioctl(routing.get(), setting, &request) != 0)
      throw_system_failure("set up the VM's network");
    return request;
  };
  // Loopback's MTU is set last, and so tells that all else is in place.
  if (control("lo", SIOCGIFMTU).ifr_mtu == protocol::network_mtu) return;
  const bool was_up = (control("lo", SIOCGIFFLAGS).ifr_flags & IFF_UP) != 0;
  add_redirect_rules(netlink_inside(vmm, NETLINK_NETFILTER).get(), was_up);
  control("lo", SIOCSIFFLAGS, {.ifr_ifru = {.ifru_flags = IFF_UP}});
  add_gate_routes(routing.get(), control(jail::tap_name, SIOCGIFINDEX).ifr_ifindex);
  control("lo", SIOCSIFMTU, {.ifr_ifru = {.ifru_mtu = protocol::network_mtu}});
}

EgressSockets listen_at_gate(const Process& vmm) {
  EgressSockets gate;
  vmm.run_inside(CLONE_NEWNET, "open the VM's gate", [&] {
    return open_gate_sockets(gate.v4, AF_INET) &&
           (open_gate_sockets(gate.v6, AF_INET6) || errno == EAFNOSUPPORT);
  });
  return gate;
}

void probe_gate(const Process& trial) {
  add_redirect_rules(netlink_inside(trial, NETLINK_NETFILTER).get(), false);
  listen_at_gate(trial);
}

}  // namespace airlock
