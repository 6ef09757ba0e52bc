#include <fstream>
#include <sstream>

#include "base/crypto.hpp"
#include "base/threads.hpp"
#include "images/stock/stock_templates.hpp"
#include "tests/contract/rig.hpp"
#include "tests/support/helpers.hpp"
#include "vmm-adapter/machine_folder.hpp"
#include "vmm-adapter/select.hpp"

namespace airlock::contract {
namespace {

using namespace std::chrono_literals;

constexpr const char* printer_script = R"sh(
echo "$0" > /last-writer
for ((n = 0; ; n++)); do
  printf -v code %d "'${0:n % ${#0}:1}"
  printf -v octal %o $(((code + n) % 256))
  printf "\\$octal"
  sleep 0.05
done)sh";

constexpr const char* view_script = "cat /proc/sys/kernel/hostname; date +%s; cat /last-writer";

/// Jailed or not, a VMM has its folder's log as its standard error. So has its keeper, if any.
std::vector<int> pids_in(const Path& folder) {
  std::vector<int> pids;
  for (const std::string& name : list_folder("/proc")) {
    if (name.find_first_not_of("0123456789") != std::string::npos) continue;
    std::error_code gone;
    const Path log = read_symlink(Path("/proc") / name / "fd/2", gone);
    if (log.parent_path() == folder) pids.push_back(std::stoi(name));
  }
  return pids;
}

// Both VMMs serve devices and timers on their first thread, also while the guest is paused.
std::chrono::nanoseconds vcpu_time_of(const std::vector<int>& pids) {
  std::chrono::nanoseconds sum{};
  for (const int pid : pids) {
    for (const auto& thread :
         std::filesystem::directory_iterator(fmt::format("/proc/{}/task", pid))) {
      if (thread.path().filename() == std::to_string(pid)) continue;
      std::int64_t used = 0;
      std::ifstream(thread.path() / "schedstat") >> used;
      sum += std::chrono::nanoseconds(used);
    }
  }
  return sum;
}

Task<std::string> output_in(Guest& guest, protocol::Run request) {
  const std::unique_ptr<ProcessStream> stream = guest.run(request);
  co_await stream->started();
  std::string output;
  for (bool ended = false; !ended;) {
    const ProcessProgress progress = co_await stream->next();
    for (const Chunk& chunk : progress.chunks) {
      if (chunk.channel == Channel::out) output += chunk.bytes;
    }
    ended = progress.exit.has_value();
  }
  co_await guest.call(protocol::Forget{request.process});
  co_return output;
}

class RealRig final : public Rig {
 public:
  RealRig(const VmmSettings& settings, double time_scale)
      : time_scale_(time_scale), vmm_(make_vmm(runtime_, settings)) {
    make_folder(yard());
  }

  ~RealRig() override { threads_.shut_down(); }

  Vmm& vmm() override { return *vmm_; }
  Clock& clock() override { return runtime_.clock; }

  void run(Task<void> task) override {
    threads_.run(clock().within(scaled(90s), std::move(task), {Errc::internal, "it hangs"}));
  }

  Path base_image() override {
    Path image;
    const auto find = [&]() -> Task<void> {
      const Release seed = co_await templates_.resolve(TemplateReference::parse(default_template));
      image = co_await templates_.base_image(seed, guest_size);
    };
    threads_.run(find());  // With no deadline, since it may have to build the template.
    return image;
  }

  Path yard() override { return canonical(temporary_.path) / "yard"; }

  protocol::Run printer(const std::string& name) override {
    return {.process = name, .argv = {"bash", "-c", printer_script, name}};
  }

  GuestView look_inside(Guest& guest, const Path& /*folder*/) override {
    const Instant before = std::chrono::floor<std::chrono::seconds>(clock().now());
    std::istringstream words(
        Rig::run(output_in(guest, {.process = "view", .argv = {"sh", "-c", view_script}})));
    GuestView view;
    std::int64_t seconds = 0;
    words >> view.host_name >> seconds >> view.last_writer;
    const Instant shown{std::chrono::seconds(seconds)};
    const Duration error = abs(shown - std::clamp(shown, before, clock().now()));
    view.clock_error = std::chrono::duration_cast<Duration>(error / time_scale_);
    return view;
  }

  bool has_process(const Path& folder) override { return !pids_in(folder).empty(); }

  // A paused VMM uses no CPU time, once it has finished what it was last asked to do.
  bool is_executing(const Path& folder) override {
    const std::vector<int> pids = pids_in(folder);
    if (pids.empty()) throw std::runtime_error("the folder has no process");
    for (int looks = 0; looks < 3; ++looks) {
      const std::chrono::nanoseconds before = vcpu_time_of(pids);
      run(clock().sleep(scaled(200ms)));
      if (vcpu_time_of(pids) - before < 200us) return false;
    }
    return true;
  }

  void spoil_image(const Path& folder, ImageFlaw flaw) override {
    if (flaw == ImageFlaw::damaged) {
      const std::string state = read_file(folder / machine_file::state).value();
      replace_file(folder / machine_file::state, state.substr(0, state.size() / 2));
    } else {
      MachineManifest manifest = read_manifest(folder);
      manifest.platform.cpu = "another CPU";
      write_manifest(folder, manifest);
    }
  }

 private:
  [[nodiscard]] Duration scaled(Duration time) const {
    return std::chrono::ceil<Duration>(time * time_scale_);
  }

  double time_scale_;
  testing::TemporaryFolder temporary_;
  Threads threads_;
  Runtime runtime_ = threads_.runtime();
  std::unique_ptr<Vmm> vmm_;
  StockTemplates templates_{
      runtime_, *vmm_, ImageCache(runtime_, temporary_.path / "images", default_cache_folder()),
      scaled(90s)};
};

}  // namespace

std::unique_ptr<Rig> make_real_rig(const std::string& vmm, const std::string& accel,
                                   double time_scale) {
  // The rig is static. OpenSSL must start before it, to outlast its threads and free their state.
  std::ignore = random_bytes(1);
  // If the tests crash, their VMs end with them.
  return std::make_unique<RealRig>(
      VmmSettings{.vmm = vmm, .accel = accel, .lifetime = MachineLifetime::with_server},
      time_scale);
}

}  // namespace airlock::contract
