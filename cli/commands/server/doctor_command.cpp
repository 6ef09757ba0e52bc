#include <fmt/format.h>

#include "cli/client/operations.hpp"
#include "cli/client/remote_command.hpp"
#include "cli/commands/commands.hpp"
#include "cli/commands/server/self_test.hpp"
#include "cli/commands/server/temporary_server.hpp"
#include "images/stock/image_cache.hpp"
#include "images/stock/recipes.hpp"
#include "server/installation.hpp"
#include "storage/sparse_file.hpp"
#include "vmm-adapter/firecracker/firecracker_driver.hpp"
#include "vmm-adapter/host.hpp"
#include "vmm-adapter/select.hpp"

namespace airlock::cli {
namespace {

class Report {
 public:
  static void fine(std::string_view topic, std::string_view finding) {
    print("ok", topic, finding);
  }
  static void warning(std::string_view topic, std::string_view finding) {
    print("warning", topic, finding);
  }
  void problem(std::string_view topic, std::string_view finding) {
    print("PROBLEM", topic, finding);
    healthy_ = false;
  }
  [[nodiscard]] bool healthy() const { return healthy_; }

 private:
  static void print(std::string_view verdict, std::string_view topic, std::string_view finding) {
    fmt::print("{:<8} {:<12} {}\n", verdict, topic, finding);
    std::ignore = std::fflush(stdout);
  }

  bool healthy_ = true;
};

void examine_vmm(Report& report, const VmmSettings& host) {
  const Platform platform =
      choose_platform(host, choose_jail({.jail = host.jail, .cgroup_parent = host.cgroup_parent}));
  report.fine("VMM", platform.vmm == "qemu" ? "QEMU " + platform.vmm_version + ", machine microvm"
                                            : "Firecracker " + platform.vmm_version);
  if (platform.accel == "kvm") return report.fine("Acceleration", "KVM");
  report.warning(
      "Acceleration",
      "software emulation, which is slow, and which QEMU does not treat as a security boundary");
  if (host.accel != "tcg") report.warning("KVM", kvm_obstacle().value_or("it works now"));
}

// Only a warning: where Firecracker would be used, examine_vmm() reports the problem.
void examine_firecracker(Report& report, const VmmSettings& /*host*/) {
  auto found = attempt([] { return find_firecracker(geteuid() == 0); });
  if (const Error* error = found.error()) return report.warning("Firecracker", error->message);
  if (const std::optional<FirecrackerInstall>& install = found.value()) {
    return report.fine("Firecracker",
                       install->platform.vmm_version + " at " + install->program.string());
  }
  Path script = "scripts/install-firecracker";
  if (exists(installed_data_folder() / script)) script = installed_data_folder() / script;
  report.warning("Firecracker",
                 fmt::format("not on PATH; on a host with KVM, {} installs version {}x",
                             script.string(), firecracker_series));
}

void examine_isolation(Report& report, const VmmSettings& host) {
  const Jail jail = choose_jail(host);
  if (const std::optional<std::string>& obstacle = jail.why_no_network()) {
    report.warning("Network", "guests have none: " + *obstacle);
  } else {
    report.fine("Network", "guests reach what their policies allow");
  }
  if (jail.shortfalls().empty()) {
    return report.fine("Isolation",
                       "full: a user, namespaces, seccomp and cgroup limits for each VM");
  }
  report.warning("Isolation",
                 fmt::format("{}: {}. The full jail takes root, on a host or in a container that "
                             "lets it make namespaces and cgroups",
                             jail.isolation().level(), fmt::join(jail.shortfalls(), "; ")));
}

void examine_tools(Report& report, const VmmSettings& /*host*/) {
  std::vector<std::string> packages;
  for (const HostTool& tool : missing_recipe_tools()) packages.push_back(tool.package);
  if (packages.empty()) return report.fine("Image tools", "all that templates are built with");
  report.problem("Image tools",
                 fmt::format("run: sudo apt-get install {}", fmt::join(packages, " ")));
}

void examine_cache(Report& report, const VmmSettings& /*host*/) {
  const Path cache = default_cache_folder();
  make_folder(cache);
  if (access(cache.c_str(), W_OK) != 0) throw_system_failure("write to " + cache.string());
  const std::uintmax_t free_gib = space(cache).available >> 30;
  const std::string finding = fmt::format("{}, with {} GiB free", cache.string(), free_gib);
  if (free_gib >= 2) return report.fine("Image cache", finding);
  report.warning("Image cache", finding + "; building the default template takes about 2 GiB");
}

/// The data directory, or the folder in which a server would make it.
Path nearest_existing_folder(const std::string& data_dir) {
  Path folder = std::filesystem::absolute(data_dir.empty() ? "." : data_dir);
  for (std::error_code hidden; !is_directory(folder, hidden);) folder = folder.parent_path();
  return folder;
}

// Try a reflink, since the filesystem's type does not tell: XFS may lack them, and NFS may have
// them.
bool has_reflinks(const Path& folder) {
  const File original = storage::make_draft(folder);
  original.write_at(0, std::string(storage::page_bytes, 'x'));
  return storage::reflink_file(original, storage::make_draft(folder));
}

void examine_reflinks(const Path& folder) {
  auto found = attempt([&] { return has_reflinks(folder); });
  if (const Error* error = found.error()) {
    return Report::warning("Reflinks", "not known: " + error->message);
  }
  if (found.value()) {
    return Report::fine("Reflinks", folder.string() + " has them, so copies share disk blocks");
  }
  Report::warning(
      "Reflinks",
      folder.string() +
          " has none. On XFS or Btrfs, forks and creates from a snapshot would share disk blocks "
          "instead of each copying the disk; a checkpoint would share blocks with the live disk; "
          "and a Firecracker wake would write only changed pages instead of a new memory file");
}

void examine_lifecycle(const VmmSettings& host, const Path& data_folder) {
  std::ignore = interruption();
  const TemporaryServer server(host, {}, data_folder);
  run_self_test(server.endpoint(), [](auto step, Duration time, auto checked) {
    Report::fine("Self-test", fmt::format("{:<10} {:>6} ms  {}", step, time.count(), checked));
  });
}

void examine_sandboxes(Report& report, const VmmSettings& host,
                       std::vector<std::string> templates) {
  std::ignore = interruption();
  const TemporaryServer server(host);
  // Last, since the server builds it by itself meanwhile.
  templates.emplace_back("seed");
  for (const std::string& name : templates) {
    const ScopedSandbox sandbox(server.endpoint(), {{"template", name}});
    const int status =
        run_remote_command(server.endpoint(), sandbox.running(), {{"command", {"true"}}});
    if (status == 0) {
      report.fine("Sandbox", fmt::format("the template {} is built, and ran a command", name));
    } else {
      report.problem("Sandbox", fmt::format("`true` ended with status {} in {}", status, name));
    }
  }
}

}  // namespace

int execute(const DoctorOptions& options) try {
  Report report;
  const auto examine = [&](const char* topic, const auto& examination) {
    try {
      examination(report, options.host);
    } catch (const std::exception& exception) {
      report.problem(topic, exception.what());
    }
  };
  report.fine("Host", fmt::format("{} CPUs ({})", host_cpu_count(), host_cpu()));
  examine("VMM", examine_vmm);
  examine("Firecracker", examine_firecracker);
  examine("Isolation", examine_isolation);
  examine("Image tools", examine_tools);
  examine("Image cache", examine_cache);
  const Path data_folder = nearest_existing_folder(options.data_dir);
  examine_reflinks(data_folder);
  if (options.build_images && report.healthy()) {
    examine("Sandbox", [&](Report& findings, const VmmSettings& host) {
      examine_sandboxes(findings, host, options.templates);
    });
  }
  if (options.self_test) {
    examine("Self-test", [&](Report& findings, const VmmSettings& host) {
      if (!findings.healthy())
        return findings.problem("Self-test", "not run; mend the above first");
      examine_lifecycle(host, data_folder);
    });
  }
  return report.healthy() ? 0 : 1;
} catch (const Stopped&) {
  return interrupted_status();
}

}  // namespace airlock::cli
