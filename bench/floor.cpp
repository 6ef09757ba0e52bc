// The floors of the benchmarks, on the bare VMM.
//
// Usage: airlock-floor [--vmm VMM] [--accel ACCEL] [--jailed] IMAGE SCRATCH
// It answers each line of input with a line of JSON:
//
//   restore, boot, wake        "ms" to the first exit of /bin/true
//   fork-shared, fork-copied   "ms" to the first exits of ten forks
//   link-in, link-out          "ms" for 1 GiB through a pipe
//   run [ARGV as JSON]         "ms" and "bytes" of one command in a warm VM, which is kept
//   hold COUNT                 starts idle clones, and gives the "pids" of all that are held
//   release                    ends the warm VM and the idle clones
//   platform                   what runs the VMs

#include <getopt.h>

#include <iostream>

#include "base/crypto.hpp"
#include "base/threads.hpp"
#include "bench/bare_qemu.hpp"
#include "bench/jailed_vmm.hpp"
#include "events/ids.hpp"
#include "vmm-adapter/select.hpp"

namespace airlock::bench {
namespace {

using Stopwatch = std::chrono::steady_clock;

constexpr int forks = 10;
constexpr int warm_up_commands = 20;
constexpr std::size_t transfer_mib = 1024;

double milliseconds_since(Stopwatch::time_point start) {
  return std::chrono::duration<double, std::milli>(Stopwatch::now() - start).count();
}

struct FloorOptions {
  VmmSettings vmm;
  bool jailed = false;
  Path image;
  Path scratch;
};

FloorOptions parse_floor_options(int argc, char** argv) {
  const std::array<option, 4> known{{{"vmm", required_argument, nullptr, 'v'},
                                     {"accel", required_argument, nullptr, 'a'},
                                     {"jailed", no_argument, nullptr, 'j'}}};
  FloorOptions options;
  int letter = 0;
  while ((letter = getopt_long(argc, argv, "", known.data(), nullptr)) != -1 && letter != '?') {
    if (letter == 'v') options.vmm.vmm = optarg;
    if (letter == 'a') options.vmm.accel = optarg;
    if (letter == 'j') options.jailed = true;
  }
  const auto is_among = [](const std::string& word, const char* first, const char* second) {
    return word == "auto" || word == first || word == second;
  };
  if (letter == '?' || argc - optind != 2 || !is_among(options.vmm.accel, "kvm", "tcg") ||
      !is_among(options.vmm.vmm, "qemu", "firecracker")) {
    throw std::invalid_argument(
        "usage: airlock-floor [--vmm auto|qemu|firecracker] [--accel auto|kvm|tcg] [--jailed] "
        "IMAGE SCRATCH");
  }
  options.image = std::filesystem::absolute(argv[optind]);
  options.scratch = std::filesystem::absolute(argv[optind + 1]);
  return options;
}

/// VMs that end together, in a folder of their own.
class VmGroup {
 public:
  VmGroup(BareVmm& vmm, Path folder) : vmm_(vmm), folder_(std::move(folder)) {}

  [[nodiscard]] const std::vector<std::shared_ptr<BareVm>>& vms() const { return vms_; }

  [[nodiscard]] Path clone(const Path& image) const {
    Path folder = folder_ / make_id("", {}, random_bytes);
    BareVm::clone(image, folder);
    return folder;
  }

  /// Both return at the first exit.
  Task<std::shared_ptr<BareVm>> restore(Path folder) { return start(vmm_.restore(folder), folder); }
  Task<std::shared_ptr<BareVm>> boot(Path folder) { return start(vmm_.boot(folder), folder); }

  Task<void> restore_clones_at_once(Path image, int count) {
    if (count == 0) co_return;
    co_await together(discard(restore(clone(image))), restore_clones_at_once(image, count - 1));
  }

  Task<void> clear() {
    for (const std::shared_ptr<BareVm>& vm : std::exchange(vms_, {})) co_await vm->kill();
    remove_path(folder_);
  }

 private:
  Task<std::shared_ptr<BareVm>> start(Task<std::shared_ptr<BareVm>> launch, Path folder) {
    std::shared_ptr<BareVm> vm = co_await std::move(launch);
    vms_.push_back(vm);
    co_await vm->run_first_command(folder.filename());
    co_return vm;
  }

  BareVmm& vmm_;
  Path folder_;
  std::vector<std::shared_ptr<BareVm>> vms_;
};

class Floor {
 public:
  Floor(const Runtime& runtime, FloorOptions options)
      : options_(std::move(options)),
        vmm_(choose_vmm(runtime)),
        passing_(*vmm_, options_.scratch / "passing"),
        warm_(*vmm_, options_.scratch / "warm"),
        idle_(*vmm_, options_.scratch / "idle") {}

  Task<void> serve() {
    for (std::string line; std::getline(std::cin, line);) {
      const std::size_t space = std::min(line.find(' '), line.size());
      const Json argument = space < line.size() ? Json::parse(line.substr(space)) : Json();
      const Json result = co_await answer(line.substr(0, space), argument);
      co_await passing_.clear();
      std::cout << result << '\n' << std::flush;
    }
  }

  Task<void> clear() {
    for (VmGroup* group : {&passing_, &warm_, &idle_}) co_await group->clear();
    std::error_code not_empty;
    remove(options_.scratch, not_empty);
  }

 private:
  std::unique_ptr<BareVmm> choose_vmm(const Runtime& runtime) {
    std::unique_ptr<Vmm> vmm = make_vmm(runtime, options_.vmm);
    if (vmm->platform().vmm != "qemu") options_.jailed = true;
    return options_.jailed ? make_jailed_vmm(std::move(vmm))
                           : make_bare_qemu(vmm->platform().accel == "kvm");
  }

  Task<Json> answer(std::string name, Json argument) {
    Json result = Json::object();
    if (name == "run") {
      result = co_await run(argument.is_null() ? Json::array({"/bin/true"}) : argument);
    } else if (name == "hold") {
      result["pids"] = co_await hold(argument);
    } else if (name == "release") {
      co_await clear();
    } else if (name == "platform") {
      result = vmm_->platform();
      result["jailed"] = options_.jailed;
    } else {
      result["ms"] = co_await time_new_vm(name);
    }
    co_return result;
  }

  Task<Json> run(std::vector<std::string> argv) {
    if (warm_.vms().empty()) co_await start_warm_vm();
    BareVm& vm = *warm_.vms().front();
    const Stopwatch::time_point start = Stopwatch::now();
    const std::uint64_t bytes = co_await vm.run(std::move(argv));
    Json result{{"ms", milliseconds_since(start)}, {"bytes", bytes}};
    co_await vm.forget_command();
    co_return result;
  }

  Task<void> start_warm_vm() {
    const std::shared_ptr<BareVm> vm = co_await warm_.restore(warm_.clone(options_.image));
    for (int count = 0; count < warm_up_commands; ++count) {
      co_await vm->forget_command();
      co_await vm->run({"/bin/true"});
    }
    co_await vm->forget_command();
  }

  Task<std::vector<int>> hold(int count) {
    for (; count > 0; --count) co_await idle_.restore(idle_.clone(options_.image));
    std::vector<int> pids;
    for (const auto& vm : idle_.vms()) std::ranges::copy(vm->pids(), std::back_inserter(pids));
    co_return pids;
  }

  Task<double> time_new_vm(std::string name) {
    Stopwatch::time_point start = Stopwatch::now();
    const Path folder = passing_.clone(options_.image);
    const std::shared_ptr<BareVm> first =
        co_await (name == "boot" ? passing_.boot(folder) : passing_.restore(folder));
    if (name == "wake") {
      co_await first->save();
      co_await first->kill();
      start = Stopwatch::now();
      co_await passing_.restore(folder);
    } else if (name == "fork-shared" || name == "fork-copied") {
      start = Stopwatch::now();
      co_await fork(*first, folder, name == "fork-shared");
    } else if (name == "link-in" || name == "link-out") {
      start = Stopwatch::now();
      co_await first->exercise_link(name == "link-in" ? transfer_mib : 0,
                                    name == "link-out" ? transfer_mib : 0);
    } else if (name != "restore" && name != "boot") {
      throw Failure(Errc::invalid_request, "no measurement is called " + name);
    }
    co_return milliseconds_since(start);
  }

  Task<void> fork(BareVm& parent, Path folder, bool shares_memory) {
    co_await parent.save();
    const Path snapshot = passing_.clone(folder);
    co_await parent.resume();
    if (shares_memory) co_await vmm_->make_shareable(snapshot);
    co_await passing_.restore_clones_at_once(snapshot, forks);
  }

  FloorOptions options_;
  std::unique_ptr<BareVmm> vmm_;
  VmGroup passing_;  ///< For one request.
  VmGroup warm_;
  VmGroup idle_;
};

}  // namespace
}  // namespace airlock::bench

int main(int argc, char** argv) try {
  airlock::Threads threads;
  airlock::bench::Floor floor(threads.runtime(), airlock::bench::parse_floor_options(argc, argv));
  threads.run(airlock::finally(floor.serve(), floor.clear()));
  threads.shut_down();
  return 0;
} catch (const std::exception& exception) {
  std::cerr << exception.what() << '\n';
  return 1;
}
