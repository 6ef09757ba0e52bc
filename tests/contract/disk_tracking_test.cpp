// What the agent says about its disk, held against the disk's file, and its freezer.

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include "tests/contract/fixture.hpp"
#include "vmm-adapter/machine_folder.hpp"
#include "vmm-adapter/process.hpp"

namespace airlock::contract {
namespace {

constexpr auto disk_block = static_cast<off_t>(protocol::disk_block_bytes);

/// A hash of each block that is not all zeros.
using DiskContent = std::map<std::uint64_t, std::size_t>;
using Ranges = decltype(protocol::BlockRanges::ranges);

constexpr const char* random_work = R"py(
import mmap, os, random, sys
random.seed(sys.argv[1])
os.makedirs("/work", exist_ok=True)
for _ in range(60):
    path = f"/work/{random.randrange(12)}"
    is_direct = random.random() < 0.3
    file = os.open(path, os.O_RDWR | os.O_CREAT | (os.O_DIRECT if is_direct else 0))
    unit = 512 if is_direct else 1
    data = mmap.mmap(-1, random.randrange(1, 200_000 // unit) * unit)
    data.write(random.randbytes(len(data)))
    os.pwrite(file, data, random.randrange(4_000_000 // unit) * unit)
    match random.randrange(8):
        case 0: os.fsync(file)
        case 1: os.unlink(path)
        case 2: os.ftruncate(file, random.randrange(1_000_000))
    os.close(file)
)py";

// More requests than the agent's ring holds, and more ranges than one answer does.
constexpr const char* scattered_writes = R"py(
import os
file = os.open("/scattered", os.O_RDWR | os.O_CREAT)
os.posix_fallocate(file, 0, 34_000 * 8192)
for block in range(34_000):
    os.pwrite(file, b"x", block * 8192)
os.fsync(file)
)py";

constexpr const char* fragmented_files = R"py(
import os
os.mkdir("/small")
for number in range(5000):
    with open(f"/small/{number}", "w") as file:
        file.write(f"file {number}")
os.sync()
for number in range(0, 5000, 2):
    os.unlink(f"/small/{number}")
)py";

// Each process appends to its own file in memory, so that a frozen disk would not stop it.
constexpr const char* start_tickers = R"sh(
cd /sys/fs/cgroup
mkdir own held init
tick() {
  [ -z "$2" ] || echo $BASHPID > "$2/cgroup.procs"
  echo $BASHPID > "/run/$1.pid"
  while :; do echo "$EPOCHREALTIME" >> "/run/$1"; sleep 0.05; done
}
tick command & tick own own & tick root . & tick held held &
until [ -s /run/command -a -s /run/own -a -s /run/root -a -s /run/held ]; do sleep 0.1; done
echo 1 > held/cgroup.freeze
echo 1 > init/cgroup.procs
)sh";

// The clock is set a day ahead during the freeze, and back before the thaw.
constexpr const char* check_tickers = R"sh(
cd /run
for name in command own root; do
  lines=$(wc -l < $name)
  until (($(wc -l < $name) > lines)); do sleep 0.1; done
  (($(sort -n $name | tail -n 1 | cut -d . -f 1) < EPOCHSECONDS + 3600))
done
grep -qx 0::/ /proc/$(< root.pid)/cgroup
grep -qx 'frozen 1' /sys/fs/cgroup/held/cgroup.events
)sh";

DiskContent content_of(const Path& disk) {
  const File file(disk, O_RDONLY);
  DiskContent content;
  std::string block(disk_block, 0);
  for (off_t at = 0; (at = lseek(file.descriptor(), at, SEEK_DATA)) >= 0; at += disk_block) {
    at -= at % disk_block;
    if (pread(file.descriptor(), block.data(), disk_block, at) != disk_block) FAIL("a short read");
    if (block.find_first_not_of('\0') == std::string::npos) continue;
    content[at / disk_block] = std::hash<std::string>()(block);
  }
  return content;
}

std::set<std::uint64_t> changed_blocks(const DiskContent& before, const DiskContent& after) {
  std::vector<std::pair<std::uint64_t, std::size_t>> different;
  std::ranges::set_symmetric_difference(before, after, std::back_inserter(different));
  std::set<std::uint64_t> blocks;
  for (const auto& [block, hash] : different) blocks.insert(block);
  return blocks;
}

std::uint64_t blocks_in(const Ranges& ranges) {
  std::uint64_t sum = 0;
  for (const auto& [first, count] : ranges) sum += count;
  return sum;
}

bool has_real_guests() {
  if (setting("AIRLOCK_TEST_VMM", "qemu") != "fake") return true;
  WARN("skipped: the fake VMM has no agent");
  return false;
}

class TrackedGuest : public Fixture {
 public:
  void start() {
    subject = running_clone_of(base);
    REQUIRE_FALSE(end_epoch().has_value());
  }

  void run(std::vector<std::string> argv) {
    INFO(argv.at(2));
    const protocol::Exit exit =
        rig.run(run_to_end(*subject.guest, {.process = new_id(), .argv = std::move(argv)}));
    REQUIRE((exit.code == 0 && exit.signal == 0));
  }

  void shell(const std::string& script) { run({"bash", "-ec", script}); }

  template <class Request>
  std::optional<Ranges> list(Request request) {
    for (Ranges all;;) {
      const auto part = rig.run(subject.guest->call(request)).template get<protocol::BlockRanges>();
      if (!part.is_known) return std::nullopt;
      all.insert(all.end(), part.ranges.begin(), part.ranges.end());
      if (!part.has_more) return all;
      request.from = all.back().first + all.back().second;
    }
  }

  /// Goes through a capture's steps, and requires that a list names every block that has changed.
  std::optional<Ranges> end_epoch() {
    rig.run(ask(subject, protocol::freeze_op));
    const std::string next = new_id();
    std::optional<Ranges> listed = list(protocol::DiskWrites{.since = epoch, .next = next});
    rig.run(subject.machine->pause());
    DiskContent now = content_of(disk());
    if (listed) {
      std::set<std::uint64_t> missed = changed_blocks(content, now);
      REQUIRE_FALSE(missed.empty());
      for (const auto& [first, count] : *listed) {
        missed.erase(missed.lower_bound(first), missed.lower_bound(first + count));
      }
      CAPTURE(missed);
      REQUIRE(missed.empty());
    }
    epoch = next;
    content = std::move(now);
    resume_and_link(subject);
    return listed;
  }

  void save_and_restore() {
    pause_and_save(subject);
    halt(subject);
    restore(subject);
    subject.identity = identity_of(new_id(), new_id());
    resume_and_link(subject);
  }

  Path disk() const { return subject.folder / machine_file::disk; }

  Subject subject;
  std::string epoch;
  DiskContent content;
};

TEST_CASE_METHOD(TrackedGuest, "every changed block is listed, with two vCPUs", "[disk]") {
  if (!has_real_guests()) return;
  const std::string seed = setting("AIRLOCK_TEST_SEED", "1");
  INFO("AIRLOCK_TEST_SEED=" << seed);
  subject = clone_of(base);
  MachineSize size = guest_size;
  size.vcpu = 2;
  subject.machine = rig.run(vmm.boot(subject.folder, size, BootPurpose::sandbox));
  resume_and_link(subject);
  REQUIRE_FALSE(end_epoch().has_value());
  shell("while :; do echo $RANDOM >> /log; sync /log; sleep 0.02; done &");

  for (int round = 0; round < 4; ++round) {
    run({"python3", "-c", random_work, seed + std::to_string(round)});
    // The root is an overlay, but this folder is on the disk itself. A VMM may have no discard.
    if (round == 2)
      shell("sync; fstrim /var/lib/docker || [ $(lsblk -dnbo DISC-MAX /dev/vda) = 0 ]");
    // The host has lost an answer, and asks again from the same epoch.
    if (round == 0) {
      rig.run(ask(subject, protocol::freeze_op));  // A write in flight would be a doubt.
      REQUIRE(list(protocol::DiskWrites{.since = epoch, .next = new_id()}));
    }
    // The guest is saved with its filesystem frozen, and wakes as another.
    if (round == 3) REQUIRE(list(protocol::FreeBlocks{}));
    if (round == 0 || round == 3) {
      save_and_restore();
      shell("[ $(< /etc/hostname) = " + subject.identity.host_name + " ]");
    }
    REQUIRE(end_epoch().has_value());
  }

  shell("echo one > /one");
  CHECK(blocks_in(end_epoch().value()) < 1024);
}

TEST_CASE_METHOD(TrackedGuest, "a burst is listed whole, and a doubt is admitted", "[disk]") {
  if (!has_real_guests()) return;
  start();
  run({"python3", "-c", scattered_writes});
  CHECK(end_epoch().value().size() > protocol::block_ranges_listed_max);

  const std::string disk_folder = "/sys/dev/block/$(mountpoint -d /var/lib/docker)";
  const auto set_counting = [&](int is_on) {
    return fmt::format("echo {} > {}/queue/iostats; ", is_on, disk_folder);
  };
  shell(set_counting(0) + "date > /file; sync; " + set_counting(1));
  CHECK_FALSE(end_epoch().has_value());

  const std::string with_swap = "cd /var/lib/docker; /lib/modules/*/bin/busybox ";
  shell("fallocate -l 4M /var/lib/docker/swap; mkswap /var/lib/docker/swap");
  shell(with_swap + "swapon swap");
  CHECK_FALSE(end_epoch().has_value());
  shell(with_swap + "swapoff swap; echo again > /file");
  CHECK(end_epoch().has_value());

  CHECK_FALSE(list(protocol::DiskWrites{.since = "forgotten", .next = new_id()}).has_value());
}

TEST_CASE_METHOD(TrackedGuest, "the blocks that are listed as free can be zeroed", "[disk]") {
  if (!has_real_guests()) return;
  start();
  run({"python3", "-c", fragmented_files});
  shell("head -c 8M /dev/urandom | tee /kept > /deleted; md5sum /kept /small/* > /run/sums; sync");
  REQUIRE(end_epoch().has_value());
  shell("rm /deleted; fsfreeze -f /var/lib/docker");
  CHECK(code_of(subject.guest->call(protocol::FreeBlocks{})) == "conflict");
  rig.run(subject.guest->call(protocol::ThawDisk{}));
  shell("fsfreeze -u /var/lib/docker");

  const Ranges free = list(protocol::FreeBlocks{}).value();
  CHECK(free.size() > protocol::block_ranges_listed_max);
  const auto usage = rig.run(ask(subject, protocol::usage_op)).get<protocol::Usage>();
  CHECK(blocks_in(free) * disk_block > (usage.disk_total_bytes - usage.disk_bytes) / 100 * 98);
  const auto writer = subject.guest->run({.process = "writer", .argv = {"touch", "/late"}});
  const File file(disk(), O_WRONLY);
  CHECK(std::ranges::all_of(free, [&](const auto& range) {
    return fallocate(file.descriptor(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                     range.first * disk_block, range.second * disk_block) == 0;
  }));
  CHECK(content.size() > content_of(disk()).size() + 4000);
  const File unread("/dev/null", O_WRONLY);
  const Process fsck = Process::start({.program = find_program("e2fsck").value(),
                                       .argv = {"e2fsck", "-fn", disk()},
                                       .folder = "/",
                                       .descriptors = {unread.descriptor(), unread.descriptor()}});
  CHECK(rig.run(fsck.ended()) == 0);

  rig.run(subject.guest->call(protocol::ThawDisk{.scrub_bytes = std::uint64_t{1} << 40}));
  CHECK(rig.run(writer->next()).exit.value().code == 0);
  shell("grep -qx 'pgsteal_kswapd 0' /proc/vmstat; grep -qx 'pgsteal_direct 0' /proc/vmstat");
  shell("sync; echo 3 > /proc/sys/vm/drop_caches; md5sum --quiet -c /run/sums");
  CHECK(end_epoch().has_value());
}

TEST_CASE_METHOD(TrackedGuest, "frozen processes do not run until the next hello", "[disk]") {
  if (!has_real_guests()) return;
  using namespace std::chrono_literals;
  subject = running_clone_of(base);
  shell(start_tickers);
  const auto set_clock = [&](std::chrono::hours ahead) {
    const std::chrono::nanoseconds time = rig.clock().now().time_since_epoch() + ahead;
    rig.run(subject.guest->call(protocol::SetClock{time.count()}));
  };

  rig.run(ask(subject, protocol::freeze_op));
  set_clock(24h);
  rig.run(rig.clock().sleep(500ms));
  set_clock(0h);
  link(subject);
  shell(check_tickers);
}

}  // namespace
}  // namespace airlock::contract
