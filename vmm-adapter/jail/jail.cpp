#include "vmm-adapter/jail/jail.hpp"

#include <linux/magic.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <csignal>

#include "base/json.hpp"
#include "vmm-adapter/jail/gate.hpp"
#include "vmm-adapter/jail/late_binding.hpp"
#include "vmm-adapter/last_words.hpp"
#include "vmm-adapter/machine_folder.hpp"
#include "vmm-adapter/unix_socket.hpp"

namespace airlock {

namespace embedded {
std::string_view jail_helper();
}

namespace {

// A VMM's uid is this plus its pid, so no two on a host are alike, and nothing need be recorded.
// systemd hands out no uids from here to 0x7ffdffff.
constexpr unsigned first_user = 0x70000000;

constexpr int own_namespaces =
    CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS;
constexpr const char* jailer_id = "vm";
constexpr MachineSize size_with_no_guest{.vcpu = 1};

/// Starts the line with the cgroup's name, which is appended to the process's record file.
constexpr std::string_view cgroup_line = "\ncgroup ";

Descriptor program_in_memory(std::string_view bytes) {
  constexpr unsigned executable = 0x10;  // MFD_EXEC, which Linux knows from 6.3 on.
  Descriptor file(memfd_create("airlock-jail", MFD_CLOEXEC | executable));
  if (!file) file = Descriptor(memfd_create("airlock-jail", MFD_CLOEXEC));
  if (!file || write(file.get(), bytes.data(), bytes.size()) != std::ssize(bytes)) {
    throw_system_failure("unpack the jail's program");
  }
  // A file that is open for writing cannot be run.
  return Descriptor(
      open(("/proc/self/fd/" + std::to_string(file.get())).c_str(), O_RDONLY | O_CLOEXEC));
}

std::optional<std::string> cgroup_in(const Path& record) {
  const std::string text = read_file(record).value_or("");
  const std::size_t line = text.rfind(cgroup_line);
  // 0.1.0 named each cgroup after its process.
  if (line == std::string::npos) return Process::name_in(record);
  return text.substr(line + cgroup_line.size());
}

/// Lists the jail's bind mounts, and makes the VMM's user the owner of the writable files.
std::vector<jail::Bind> binds_for(const Path& folder, const JailedProcess& jailed, unsigned user) {
  std::vector<jail::Bind> binds;
  for (const std::string& path : jailed.readable) {
    if (exists(folder / path)) binds.push_back({path, false});
  }
  for (const std::string& path : jailed.writable) {
    binds.push_back({path, true});
    if (user != 0 && lchown((folder / path).c_str(), user, user) != 0) {
      throw_system_failure("hand " + path + " to its VM");
    }
  }
  return binds;
}

std::uint64_t file_bytes_max(const MachineSize& size) {
  // A memory image is a little larger than the memory.
  return std::uint64_t{1024} * 1024 * std::max(size.disk_mib, 2 * size.memory_mib);
}

/// On tmpfs a VM's files are memory too, which its cgroup is charged for and cannot give back.
MachineSize size_to_charge(const Path& folder, MachineSize size) {
  struct statfs filesystem{};
  if (statfs(folder.c_str(), &filesystem) == 0 && filesystem.f_type == TMPFS_MAGIC) {
    size.memory_mib += size.disk_mib + 2 * size.memory_mib;
  }
  return size;
}

void put_under_jailer(jail::Plan& plan, const Path& jailer) {
  const Path program = canonical(Path(plan.argv.front()));
  const std::string user = std::to_string(plan.user);
  plan.runs_jailer = true;
  plan.root = jail::staging_folder / program.filename() / jailer_id / "root";
  plan.argv.front() = "--";
  plan.argv.insert(plan.argv.begin(),
                   {jailer, "--id", jailer_id, "--exec-file", program, "--uid", user, "--gid", user,
                    "--chroot-base-dir", jail::staging_folder});
}

}  // namespace

/// A started airlock-jail that waits for its plan. It exits if this is dropped before proceed().
struct Jail::PendingHelper {
  void proceed(const jail::Plan& plan) {
    const std::string text = to_text(plan);
    // A failed send is ignored: a dead airlock-jail reports through its exit status.
    send(line.get(), text.data(), text.size(), MSG_NOSIGNAL);
    line = {};
  }

  Process process;
  Descriptor line;
  NewCgroup cgroup;
};

Jail::Jail(const JailSettings& settings)
    : helper_program_(program_in_memory(embedded::jail_helper())),
      reaper_(std::make_unique<ReaperClient>(helper_program_.get())) {
  if (!settings.enabled) {
    shortfalls_.emplace_back("--jail is off");
    return;
  }
  if (choose_everything(settings.cgroup_parent)) return;
  choose_user_and_namespaces();
  choose_cgroups(settings.cgroup_parent);
  if (isolation_.namespaces) choose_network();
}

// Tries all measures in one probe. If that fails, the caller probes them one by one.
bool Jail::choose_everything(const std::string& cgroup_parent) {
  if (geteuid() != 0) return false;
  auto found = attempt([&] { return Cgroups(cgroup_parent); });
  if (found.error() != nullptr) return false;
  cgroups_ = found.value();
  isolation_ = {.own_user = true, .namespaces = true, .seccomp = true, .cgroups = true};
  has_tap_ = has_redirect_ = true;
  if (!probe()) {
    network_obstacle_.reset();
    return true;
  }
  cgroups_.reset();
  has_tap_ = has_redirect_ = false;
  return false;
}

void Jail::choose_user_and_namespaces() {
  std::optional<std::string> no_user;
  std::optional<std::string> no_namespaces;
  for (const auto& [namespaces, own_user] :
       {std::pair{true, true}, {true, false}, {false, true}, {false, false}}) {
    isolation_.namespaces = namespaces;
    isolation_.own_user = own_user;
    const std::optional<std::string> obstacle =
        own_user && geteuid() != 0 ? "the server does not run as root" : probe();
    if (!obstacle) break;
    (own_user ? no_user : no_namespaces) = obstacle;
  }
  if (!isolation_.own_user) shortfalls_.push_back("no user for each VM: " + no_user.value());
  if (!isolation_.namespaces) shortfalls_.push_back("no namespaces: " + no_namespaces.value());
}

void Jail::choose_cgroups(const std::string& parent) {
  auto found = attempt([&] { return Cgroups(parent); });
  if (found.error() == nullptr) cgroups_ = found.value();
  const std::optional<std::string> obstacle = cgroups_ ? probe() : found.error()->message;
  isolation_.cgroups = !obstacle;
  if (!obstacle) return;
  cgroups_.reset();
  shortfalls_.push_back("no cgroup limits: " + *obstacle);
}

void Jail::choose_network() {
  has_tap_ = true;
  network_obstacle_ = probe();
  has_tap_ = !network_obstacle_;
  if (!has_tap_) return;
  has_redirect_ = true;
  network_obstacle_ = probe();
}

std::optional<std::string> Jail::probe() const {
  std::string cgroup;
  const auto outcome = attempt([&] {
    const CapturedOutput complaints;
    PendingHelper helper = start_helper(
        {.folder = "/", .descriptors = {complaints.get(), complaints.get()}}, size_with_no_guest);
    cgroup = helper.cgroup.name;
    jail::Plan plan = plan_for(helper);
    plan.devices = {"/dev/null"};
    plan.file_bytes_max = 4096;
    auto redirected = attempt([&] {
      if (has_redirect_) probe_gate(helper.process);
      return Done{};
    });
    helper.proceed(plan);
    if (helper.process.wait_briefly() == 0) return redirected.value();
    throw Failure(Errc::failed_precondition, last_words(complaints.text()));
  });
  if (!cgroup.empty()) cgroups_->remove(cgroup);
  return outcome.error() != nullptr ? std::optional(outcome.error()->message) : std::nullopt;
}

Jail::PendingHelper Jail::start_helper(ProcessSpec spec, const MachineSize& size) const {
  auto [ours, theirs] = socket_pair(SOCK_STREAM);
  spec.descriptors.push_back(helper_program_.get());
  spec.program = "/proc/self/fd/" + std::to_string(spec.descriptors.size());
  spec.descriptors.push_back(theirs.get());
  spec.argv = {"airlock-jail", std::to_string(spec.descriptors.size())};
  spec.namespaces = namespace_flags();
  NewCgroup cgroup = cgroups_ ? cgroups_->create(size) : NewCgroup{};
  spec.cgroup = cgroup.folder.get();
  auto started = attempt([&] { return Process::start(spec); });
  if (started.error() != nullptr && cgroups_) cgroups_->remove(cgroup.name);
  return {std::move(started.value()), std::move(ours), std::move(cgroup)};
}

int Jail::namespace_flags() const {
  if (!isolation_.namespaces) return 0;
  return own_namespaces | (isolation_.own_user ? 0 : CLONE_NEWUSER);
}

jail::Plan Jail::plan_for(const PendingHelper& helper) const {
  return {.makes_tap = has_tap_,
          .cgroup_task_files = helper.cgroup.task_files,
          .root = isolation_.namespaces ? jail::staging_folder : "",
          .user = isolation_.own_user ? first_user + helper.process.pid() : 0};
}

Process Jail::start(const Path& folder, const JailedProcess& jailed) const {
  release(folder);  // The record of the last process is about to be replaced.
  const Path record = folder / machine_file::process_record;
  const bool dies_with_server = jailed.lifetime == MachineLifetime::with_server;
  // The jailer changes the user, which clears the parent-death signal, so the reaper steps in.
  const bool needs_reaper = dies_with_server && jailed.jailer;
  PendingHelper helper =
      start_helper({.folder = folder,
                    .descriptors = jailed.descriptors,
                    .record = record,
                    .signal_when_orphaned = dies_with_server && !needs_reaper ? SIGKILL : 0},
                   jailed.size ? size_to_charge(folder, *jailed.size) : size_with_no_guest);
  jail::ReaperOrder order{.name = Process::name_in(record).value()};
  if (cgroups_) {
    const File file(record, O_WRONLY);
    file.write_at(file.size(), std::string(cgroup_line) + helper.cgroup.name);
    order.cgroups = cgroups_->folders_of(helper.cgroup.name);
  }
  if (needs_reaper) reaper_->order(order, &helper.process);

  jail::Plan plan = plan_for(helper);
  plan.argv = jailed.argv;
  plan.devices = jailed.devices;
  if (has_tap_) plan.devices.emplace_back("/dev/net/tun");
  plan.file_bytes_max = jailed.size ? file_bytes_max(*jailed.size) : RLIM_INFINITY;
  plan.dies_with_server = dies_with_server;
  plan.has_private_memory = jailed.has_private_memory;
  plan.has_drafts = jailed.has_drafts;
  if (jailed.jailer) put_under_jailer(plan, *jailed.jailer);
  plan.binds = binds_for(folder, jailed, plan.user);
  if (plan.user != 0 && plan.root.empty()) permissions(folder, std::filesystem::perms(0711));
  helper.proceed(plan);
  return std::move(helper.process);
}

void Jail::hand_over(const Path& spare, const Process& process, const Path& folder,
                     const JailedProcess& jailed) const {
  release(folder);
  const Path record = spare / machine_file::process_record;
  const std::string name = Process::name_in(record).value();
  const unsigned user = first_user + process.pid();
  if (cgroups_) {
    cgroups_->limit(cgroup_in(record).value(), size_to_charge(folder, jailed.size.value()));
  }
  bind_into(process, folder, binds_for(folder, jailed, user));
  limit_file_size(process, user, file_bytes_max(jailed.size.value()));
  // In this order, so that no crash leaves a process that neither a folder nor the reaper knows.
  rename(record, folder / machine_file::process_record);
  if (jailed.lifetime == MachineLifetime::beyond_server) reaper_->withdraw(name);
}

void Jail::remove_with_server(const Path& folder) const {
  reaper_->order({.name = folder, .folder = folder}, nullptr);
}

std::optional<EgressSockets> Jail::open_egress_sockets(const Path& folder) const {
  const std::optional<Process> vmm = Process::find(folder / machine_file::process_record);
  if (network_obstacle_ || !vmm) return std::nullopt;
  // An earlier server may have started it with no network, even in the host's own namespace.
  const Path about = "/proc/" + std::to_string(vmm->pid());
  std::error_code ended;
  if (equivalent(about / "ns/net", "/proc/self/ns/net", ended) || ended ||
      read_file(about / "net/dev").value_or("").find(jail::tap_name) == std::string::npos) {
    return std::nullopt;
  }
  auto gate = attempt([&] {
    redirect_to_gate(*vmm);
    return listen_at_gate(*vmm);
  });
  if (gate.error() != nullptr && vmm->has_ended()) return std::nullopt;
  return std::move(gate.value());
}

void Jail::release(const Path& folder) const {
  const Path record = folder / machine_file::process_record;
  const std::optional<std::string> process = Process::name_in(record);
  if (!process) return;
  if (cgroups_) cgroups_->remove(cgroup_in(record).value());
  reaper_->withdraw(*process);
}

}  // namespace airlock
