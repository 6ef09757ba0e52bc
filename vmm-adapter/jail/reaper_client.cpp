#include "vmm-adapter/jail/reaper_client.hpp"

#include <sys/socket.h>

#include "vmm-adapter/unix_socket.hpp"

namespace airlock {

ReaperClient::~ReaperClient() {
  line_ = {};
  if (reaper_) std::ignore = reaper_->wait_briefly();
}

void ReaperClient::order(const jail::ReaperOrder& order, const Process* process) {
  const std::lock_guard lock(mutex_);
  // If someone has killed the last one, its orders are left to the next server's start.
  if (!reaper_ || reaper_->has_ended()) start();
  if (!send(order, process)) throw_system_failure("reach the reaper");
}

void ReaperClient::withdraw(const std::string& name) {
  const std::lock_guard lock(mutex_);
  if (reaper_ && !send({.name = name}, nullptr) && errno != EPIPE && errno != ECONNRESET) {
    throw_system_failure("reach the reaper");
  }
}

void ReaperClient::start() {
  if (reaper_) std::ignore = reaper_->wait_briefly();
  auto [ours, theirs] = socket_pair(SOCK_SEQPACKET);
  const File nowhere("/dev/null", O_WRONLY);
  reaper_ = Process::start({.program = "/proc/self/fd/3",
                            .argv = {"airlock-jail", std::string(jail::reaper_argument)},
                            .folder = "/",
                            .environment = std::vector<std::string>{},
                            .descriptors = {theirs.get(), nowhere.descriptor(), program_}});
  line_ = std::move(ours);
}

bool ReaperClient::send(const jail::ReaperOrder& order, const Process* process) const {
  std::vector<std::uint8_t> bytes = nlohmann::json::to_cbor(order);
  iovec part{bytes.data(), bytes.size()};
  msghdr message{.msg_iov = &part, .msg_iovlen = 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  if (process != nullptr) {
    const int handle = process->descriptor();
    message.msg_control = control.data();
    message.msg_controllen = control.size();
    cmsghdr* header = CMSG_FIRSTHDR(&message);
    *header = {
        .cmsg_len = CMSG_LEN(sizeof handle), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    std::memcpy(CMSG_DATA(header), &handle, sizeof handle);
  }
  return TEMP_FAILURE_RETRY(sendmsg(line_.get(), &message, MSG_NOSIGNAL)) >= 0;
}

}  // namespace airlock
