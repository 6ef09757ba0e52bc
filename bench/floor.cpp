// The floors of the benchmarks, on the bare VMM.
//
// Usage: airlock-floor ACCEL IMAGE SCRATCH
// It reads the name of a measurement from each line of input, and prints its milliseconds.

#include <iostream>

#include "bench/bare_vm.hpp"
#include "events/ids.hpp"
#include "events/support/crypto.hpp"
#include "events/support/threads.hpp"

namespace airlock::bench {
namespace {

using Stopwatch = std::chrono::steady_clock;

constexpr int forks = 10;
constexpr std::size_t transfer_mib = 1024;

class Floor {
 public:
  Floor(const std::string& accel, Path image, Path scratch)
      : qemu_(find_qemu(accel == "kvm")), image_(std::move(image)), scratch_(std::move(scratch)) {}

  Task<void> measure(std::string name) {
    Stopwatch::time_point start = Stopwatch::now();
    const Path folder = new_folder();
    const std::shared_ptr<BareVm> first =
        co_await run_clone(image_, folder, QemuMemory::private_file);
    if (name == "wake") {
      co_await first->save(false);
      co_await first->kill();
      start = Stopwatch::now();
      co_await (co_await restore(folder, QemuMemory::anonymous))->run_true(folder.filename());
    } else if (name == "fork-shared" || name == "fork-copied") {
      start = Stopwatch::now();
      co_await fork(*first, folder, name == "fork-shared");
    } else if (name == "link-in" || name == "link-out") {
      start = Stopwatch::now();
      co_await first->exercise_link(name == "link-in" ? transfer_mib : 0,
                                    name == "link-out" ? transfer_mib : 0);
    } else if (name != "restore") {
      throw Failure(Errc::invalid_request, "no measurement is called " + name);
    }
    const std::chrono::duration<double, std::milli> elapsed = Stopwatch::now() - start;
    for (const std::shared_ptr<BareVm>& vm : std::exchange(started_, {})) co_await vm->kill();
    remove_path(scratch_);
    std::cout << elapsed.count() << '\n' << std::flush;
  }

 private:
  [[nodiscard]] Path new_folder() const { return scratch_ / make_id("", {}, random_bytes); }

  Task<std::shared_ptr<BareVm>> restore(Path folder, QemuMemory memory) {
    std::shared_ptr<BareVm> vm = co_await BareVm::restore(qemu_, std::move(folder), memory);
    started_.push_back(vm);
    co_return vm;
  }

  Task<std::shared_ptr<BareVm>> run_clone(Path image, Path folder, QemuMemory memory) {
    BareVm::clone(image, folder);
    std::shared_ptr<BareVm> vm = co_await restore(folder, memory);
    co_await vm->run_true(folder.filename());
    co_return vm;
  }

  Task<void> run_clones(Path image, QemuMemory memory, int count) {
    if (count == 0) co_return;
    co_await together(discard(run_clone(image, new_folder(), memory)),
                      run_clones(image, memory, count - 1));
  }

  Task<void> fork(BareVm& parent, Path folder, bool shares_memory) {
    const Path snapshot = new_folder();
    co_await parent.save(false);
    BareVm::clone(folder, snapshot);
    co_await parent.resume();
    if (shares_memory) {
      const std::shared_ptr<BareVm> flattener = co_await restore(snapshot, QemuMemory::shared_file);
      co_await flattener->save(true);
    }
    co_await run_clones(snapshot, shares_memory ? QemuMemory::private_file : QemuMemory::anonymous,
                        forks);
  }

  QemuInstall qemu_;
  Path image_;
  Path scratch_;
  std::vector<std::shared_ptr<BareVm>> started_;
};

}  // namespace
}  // namespace airlock::bench

int main(int argc, char** argv) try {
  if (argc != 4) throw std::invalid_argument("usage: airlock-floor ACCEL IMAGE SCRATCH");
  airlock::Threads threads;
  airlock::bench::Floor floor(argv[1], argv[2], argv[3]);
  for (std::string name; std::getline(std::cin, name);) threads.run(floor.measure(name));
  threads.shut_down();
  return 0;
} catch (const std::exception& exception) {
  std::cerr << exception.what() << '\n';
  return 1;
}
