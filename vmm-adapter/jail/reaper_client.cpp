#include "vmm-adapter/jail/reaper_client.hpp"

#include <sys/socket.h>

#include "vmm-adapter/unix_socket.hpp"

namespace airlock {

ReaperClient::~ReaperClient() {
  socket_ = {};
  if (reaper_) std::ignore = reaper_->wait_briefly();
}

void ReaperClient::order(const jail::ReaperOrder& order, const Process* process) {
  const std::lock_guard lock(mutex_);
  // If the previous reaper was killed, its orders are left to the next server's start.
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
  socket_ = std::move(ours);
}

bool ReaperClient::send(const jail::ReaperOrder& order, const Process* process) const {
  const std::vector<std::uint8_t> bytes = nlohmann::json::to_cbor(order);
  const int handle = process != nullptr ? process->descriptor() : -1;
  const std::string_view message(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  return send_with_descriptor(socket_.get(), message, handle, MSG_NOSIGNAL) >= 0;
}

}  // namespace airlock
