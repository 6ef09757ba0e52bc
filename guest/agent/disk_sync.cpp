#include "guest/agent/disk_sync.hpp"

#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <thread>

#include "guest/agent/refusal.hpp"

namespace airlock::guest {
namespace {

constexpr std::size_t waiting_syncs_max = 1024;

void sync_on_order(int orders, int outcomes, int disk) {
  char order = 0;
  while (TEMP_FAILURE_RETRY(read(orders, &order, 1)) == 1) {
    sync();  // Covers file systems that commands have mounted, but reports no errors.
    const int error = syncfs(disk) < 0 ? errno : 0;
    if (write(outcomes, &error, sizeof error) < 0) return;
  }
}

}  // namespace

DiskSync::DiskSync(EventLoop& loop, Link& link, Descriptor disk)
    : link_(link),
      disk_(std::move(disk)),
      watch_(loop, outcomes_.reader, EPOLLIN, [this] { end_round(); }) {
  std::thread(sync_on_order, orders_.reader.number(), outcomes_.writer.number(), disk_.number())
      .detach();
}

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
  check(write(orders_.writer.number(), "s", 1), "start a sync");
  syncing_ = true;
}

void DiskSync::end_round() {
  int error = 0;
  check(read(outcomes_.reader.number(), &error, sizeof error), "learn the outcome of a sync");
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
