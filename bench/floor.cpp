// The floor of the benchmarks: the bare VMM and guest link, with no log, hash, sync or HTTP.
//
// Usage: airlock-floor ACCEL IMAGE SCRATCH
// It reads the name of a measurement from each line of input, and prints its milliseconds.

#include <iostream>

#include "events/ids.hpp"
#include "events/support/crypto.hpp"
#include "events/support/threads.hpp"
#include "vmm-adapter/machine_folder.hpp"
#include "vmm-adapter/select.hpp"

namespace airlock {
namespace {

using Stopwatch = std::chrono::steady_clock;

class Floor {
 public:
  Floor(Runtime runtime, const std::string& accel, Path image, Path scratch)
      : runtime_(std::move(runtime)),
        vmm_(make_vmm(runtime_, choose_vmm("qemu", accel), MachineLifetime::with_server)),
        image_(std::move(image)),
        scratch_(std::move(scratch)) {}

  Task<void> measure(std::string name) {
    if (name != "restore") throw Failure(Errc::invalid_request, "no measurement is called " + name);
    const Stopwatch::time_point start = Stopwatch::now();
    const Path folder = clone_unsynced(image_);
    co_await run_true(co_await vmm_->restore(folder));
    const std::chrono::duration<double, std::milli> elapsed = Stopwatch::now() - start;
    co_await vmm_->remove(folder);
    std::cout << elapsed.count() << '\n' << std::flush;
  }

 private:
  [[nodiscard]] std::string new_id() const {
    return make_id("", runtime_.clock.now(), random_bytes);
  }

  [[nodiscard]] Path clone_unsynced(const Path& image) const {
    using namespace machine_file;
    Path folder = scratch_ / new_id();
    create_directories(folder);
    for (const char* name : {manifest, kernel, initramfs, root, memory, state}) {
      create_hard_link(image / name, folder / name);
    }
    copy_sparse_file(image / disk, folder / disk);
    return folder;
  }

  Task<void> run_true(std::shared_ptr<Machine> machine) const {
    co_await machine->resume();
    const std::string id = new_id();
    const std::shared_ptr<Guest> guest = co_await machine->connect(identity_of(id, id));
    const auto stream = guest->run({.process = id, .argv = {"/bin/true"}, .user = "user"});
    co_await stream->started();
    const std::optional<protocol::Exit> exit = (co_await stream->next()).exit;
    if (!exit || exit->code != 0 || exit->signal != 0) throw Failure(Errc::internal, "true failed");
  }

  Runtime runtime_;
  std::unique_ptr<Vmm> vmm_;
  Path image_;
  Path scratch_;
};

}  // namespace
}  // namespace airlock

int main(int argc, char** argv) try {
  if (argc != 4) throw std::invalid_argument("usage: airlock-floor ACCEL IMAGE SCRATCH");
  airlock::Threads threads;
  airlock::Floor floor(threads.runtime(), argv[1], argv[2], argv[3]);
  for (std::string name; std::getline(std::cin, name);) threads.run(floor.measure(name));
  threads.shut_down();
  return 0;
} catch (const std::exception& exception) {
  std::cerr << exception.what() << '\n';
  return 1;
}
