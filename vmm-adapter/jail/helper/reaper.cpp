#include "vmm-adapter/jail/helper/reaper.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <filesystem>
#include <map>
#include <optional>

#include "vmm-adapter/jail/helper/system.hpp"
#include "vmm-adapter/jail/plan.hpp"

namespace airlock::jail {
namespace {

constexpr std::size_t order_bytes_max = 32 * 1024;
constexpr int exit_timeout_ms = 10'000;
constexpr int cgroup_tries_max = 100;
constexpr int cgroup_pause_us = 10'000;

struct ReceivedOrder {
  ReaperOrder order;
  int process = -1;
};

std::optional<ReceivedOrder> receive_order(int server) {
  std::array<char, order_bytes_max> text{};
  iovec part{text.data(), text.size()};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr message{.msg_iov = &part,
                 .msg_iovlen = 1,
                 .msg_control = control.data(),
                 .msg_controllen = control.size()};
  const int size = check(TEMP_FAILURE_RETRY(recvmsg(server, &message, 0)), "read an order");
  if (size == 0) return std::nullopt;
  // CBOR, since a path need not be UTF-8.
  ReceivedOrder received{nlohmann::json::from_cbor(text.data(), text.data() + size)};
  if (const cmsghdr* header = CMSG_FIRSTHDR(&message)) {
    std::memcpy(&received.process, CMSG_DATA(header), sizeof received.process);
  }
  return received;
}

void carry_out_order(const ReceivedOrder& received) {
  for (const std::string& cgroup : received.order.cgroups) {
    // A process leaves its cgroup a moment after it has ended.
    for (int tries = 0; rmdir(cgroup.c_str()) != 0 && errno == EBUSY; ++tries) {
      if (tries == cgroup_tries_max) break;
      usleep(cgroup_pause_us);
    }
  }
  std::error_code left_to_next_server;
  if (!received.order.folder.empty()) {
    std::filesystem::remove_all(received.order.folder, left_to_next_server);
  }
}

}  // namespace

void reap_after_server(int server) {
  prctl(PR_SET_NAME, "airlock-reaper");
  // A service manager may send these to all of the server's processes at once.
  for (const int number : {SIGHUP, SIGINT, SIGTERM}) std::ignore = std::signal(number, SIG_IGN);

  std::map<std::string, ReceivedOrder> orders;
  while (const std::optional<ReceivedOrder> received = receive_order(server)) {
    const auto replaced = orders.extract(received->order.name);
    if (replaced && replaced.mapped().process >= 0) close(replaced.mapped().process);
    if (received->process >= 0 || !received->order.folder.empty()) {
      orders.emplace(received->order.name, *received);
    }
  }
  for (const auto& [name, received] : orders) {
    if (received.process >= 0)
      syscall(SYS_pidfd_send_signal, received.process, SIGKILL, nullptr, 0);
  }
  for (const auto& [name, received] : orders) {
    pollfd end{.fd = received.process, .events = POLLIN};
    if (received.process >= 0) poll(&end, 1, exit_timeout_ms);
  }
  for (const auto& [name, received] : orders) carry_out_order(received);
}

}  // namespace airlock::jail
