#include "guest/agent/disk_sync.hpp"

#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "guest/agent/refusal.hpp"

namespace airlock::guest {
namespace {

constexpr std::size_t waiting_syncs_max = 1024;

}  // namespace

DiskSync::DiskSync(EventLoop& loop, Link& link, const Descriptor& disk)
    : link_(link), disk_(disk), worker_(loop) {}

void DiskSync::request(StreamId stream) {
  if (next_round_.size() >= waiting_syncs_max) {
    throw Refused("exhausted", "too many syncs are waiting");
  }
  next_round_.push_back(stream);
  if (!syncing_) begin_round();
}

void DiskSync::cancel(StreamId stream) {
  std::erase(this_round_, stream);
  std::erase(next_round_, stream);
}

void DiskSync::drop_streams() {
  this_round_.clear();
  next_round_.clear();
}

void DiskSync::begin_round() {
  this_round_ = std::exchange(next_round_, {});
  worker_.post(
      [this] {
        sync();  // Covers file systems that commands have mounted, but reports no errors.
        return syncfs(disk_.number()) < 0 ? errno : 0;
      },
      [this](int error) { end_round(error); });
  syncing_ = true;
}

void DiskSync::end_round(int error) {
  syncing_ = false;
  for (const StreamId stream : std::exchange(this_round_, {})) {
    if (error == 0) {
      link_.succeed(stream);
    } else {
      link_.refuse(stream, {code_for_errno(error),
                            std::string("cannot sync the disk: ") + std::strerror(error)});
    }
  }
  if (!next_round_.empty()) begin_round();
}

}  // namespace airlock::guest
