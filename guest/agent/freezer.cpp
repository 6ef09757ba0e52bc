#include "guest/agent/freezer.hpp"

#include <linux/fs.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cerrno>
#include <memory>
#include <system_error>

#include "guest/agent/free_space.hpp"
#include "guest/agent/refusal.hpp"
#include "guest/agent/volume_mounts.hpp"

namespace airlock::guest {
namespace {

constexpr std::size_t waiting_freezes_max = 1024;
// A process that takes longer is inside the kernel, and stops before it runs its own code again.
constexpr std::chrono::milliseconds freeze_wait_max{500};
// But every copy of the guest would finish its call to a volume.
constexpr std::chrono::milliseconds freeze_wait_max_with_volumes{10'000};
constexpr std::chrono::milliseconds freeze_poll_interval{1};

nlohmann::json require_success(int error, const char* action) {
  if (error != 0) throw std::system_error(error, std::generic_category(), action);
  return nlohmann::json::object();
}

}  // namespace

Freezer::Freezer(EventLoop& loop, Link& link, const Descriptor& disk)
    : link_(link), disk_(disk), writes_(loop, disk), worker_(loop) {}

void Freezer::freeze(StreamId stream) {
  freezes_.push_back(admit(stream));
  freeze_deadline_ =
      Clock::now() + (has_had_volumes() ? freeze_wait_max_with_volumes : freeze_wait_max);
  holds_processes_ = true;
}

void Freezer::stop_processes() {
  holds_processes_ = true;
  processes_.freeze();
}

Clock::time_point Freezer::advance() {
  if (freezes_.empty()) return never;
  std::shared_ptr<VolumeFlush> volumes;
  try {
    // The second call saves a sleep if all processes stopped at once.
    const bool has_stopped = processes_.freeze() || processes_.freeze();
    if (!has_stopped && Clock::now() < freeze_deadline_) return Clock::now() + freeze_poll_interval;
    volumes = std::make_shared<VolumeFlush>();
  } catch (const std::exception&) {
    for (const Ticket ticket : std::exchange(freezes_, {})) {
      answer(ticket, []() -> nlohmann::json { throw; });
    }
    return never;
  }
  // Not sync(): a filesystem that a frozen process serves would never answer. What a failure leaves
  // unwritten is in the memory that is about to be saved.
  const auto write_out = [this, volumes] {
    volumes->run();
    return syncfs(disk_.number());
  };
  worker_.post(write_out, [this, tickets = std::exchange(freezes_, {})](int /*outcome*/) {
    for (const Ticket ticket : tickets) {
      answer(ticket, [] { return nlohmann::json::object(); });
    }
  });
  return never;
}

void Freezer::list_writes(StreamId stream, const protocol::DiskWrites& request) {
  if (request.from == 0) writes_.begin_epoch(request);
  link_.succeed(stream, writes_.list(request));
}

void Freezer::list_free(StreamId stream, const protocol::FreeBlocks& request) {
  const auto listed = std::make_shared<protocol::BlockRanges>();
  listed->is_known = true;
  listed->ranges.reserve(protocol::block_ranges_listed_max);
  const auto freeze_and_list = [=, this] {
    if (!is_disk_frozen_ && ioctl(disk_.number(), FIFREEZE, 0) < 0) return errno;
    is_disk_frozen_ = true;
    return list_free_blocks(disk_.number(), request.from, *listed);
  };
  worker_.post(freeze_and_list, [=, this, ticket = admit(stream), thaws = disk_thaws_](int error) {
    --disk_jobs_;
    answer(ticket, [&] {
      if (thaws != disk_thaws_) throw Refused("conflict", "a thaw came first");
      // The host has been given nothing to zero, so it owes no thaw.
      if (error != 0 && request.from == 0) begin_disk_thaw();
      if (error == EBUSY) throw Refused("conflict", "a process has frozen the filesystem");
      require_success(error, "cannot list the free blocks");
      writes_.count_as_written(*listed);
      return *listed;
    });
  });
  ++disk_jobs_;
}

void Freezer::thaw_disk(StreamId stream, const protocol::ThawDisk& request) {
  begin_disk_thaw();
  worker_.post([request] { return scrub_free_memory(request.scrub_bytes); },
               [this, ticket = admit(stream)](int error) {
                 answer(ticket, [&] { return require_success(error, "cannot scrub memory"); });
               });
}

void Freezer::thaw_all() {
  processes_.thaw();
  holds_processes_ = false;
  begin_disk_thaw();
  for (const Ticket ticket : std::exchange(freezes_, {})) {
    answer(ticket, []() -> nlohmann::json { throw Refused("conflict", "a hello came first"); });
  }
}

void Freezer::cancel(StreamId stream) {
  std::erase_if(waiting_, [&](const auto& request) { return request.second == stream; });
}

Freezer::Ticket Freezer::admit(StreamId stream) {
  if (waiting_.size() >= waiting_freezes_max) {
    throw Refused("exhausted", "too many requests are waiting for the disk");
  }
  waiting_.emplace(++tickets_made_, stream);
  return tickets_made_;
}

void Freezer::answer(Ticket ticket, const std::function<nlohmann::json()>& make) {
  const auto request = waiting_.extract(ticket);
  if (request.empty()) return;
  try {
    link_.succeed(request.mapped(), make());
  } catch (const std::exception& error) {
    link_.refuse(request.mapped(), refusal_for(error));
  }
}

void Freezer::begin_disk_thaw() {
  if (!holds_disk()) return;
  ++disk_thaws_;
  worker_.post(
      [this] {
        return is_disk_frozen_.exchange(false) && ioctl(disk_.number(), FITHAW, 0) < 0 ? errno : 0;
      },
      [this](int error) {
        --disk_jobs_;
        require_success(error, "cannot thaw the filesystem");
      });
  ++disk_jobs_;
}

}  // namespace airlock::guest
