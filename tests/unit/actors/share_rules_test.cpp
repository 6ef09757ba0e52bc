#include "actors/rules/share_rules.hpp"

#include "tests/support/catch.hpp"

#include "actors/rules/sandbox_rules.hpp"
#include "tests/support/helpers.hpp"
#include "vmm-adapter/memory_gauge.hpp"

namespace airlock::testing {
namespace {

/// On a disk of 1100 MiB, of which 100 are kept in reserve.
DiskRoom room_on_small_disk(std::int64_t own_mib, std::int64_t others_mib, bool is_shared,
                            std::optional<std::int64_t> limit_mib = {}) {
  const std::int64_t used = (own_mib + others_mib) * bytes_per_mib;
  return disk_room({1100 * bytes_per_mib - used, used, 100 * bytes_per_mib, is_shared},
                   own_mib * bytes_per_mib, limit_mib);
}

TEST_CASE("a lone tenant may use all of the disk but the reserve") {
  CHECK(room_on_small_disk(990, 0, false).bytes == 10 * bytes_per_mib);
  CHECK(room_on_small_disk(0, 1010, false).bytes == -10 * bytes_per_mib);
}

TEST_CASE("a tenant among others leaves them a tenth of what it finds") {
  CHECK(room_on_small_disk(0, 0, true).bytes == 900 * bytes_per_mib);
  CHECK(room_on_small_disk(900, 0, true).bytes == 0);
  CHECK(room_on_small_disk(0, 900, true).bytes == 90 * bytes_per_mib);
  CHECK(room_on_small_disk(900, 50, true).bytes < 0);
  CHECK(room_on_small_disk(50, 900, true).bytes == 40 * bytes_per_mib);
}

TEST_CASE("files that share blocks do not use up a share of an empty disk") {
  CHECK(disk_room({1000, 100, 0, true}, 100'000, std::nullopt).bytes == 890);
}

TEST_CASE("a tenant's own limit is named whenever it is what binds") {
  CHECK(room_on_small_disk(60, 0, true, 100).bytes == 40 * bytes_per_mib);
  CHECK(room_on_small_disk(60, 0, true, 100).is_by_limit);
  CHECK(room_on_small_disk(101, 990, true, 100).is_by_limit);
  CHECK_FALSE(room_on_small_disk(60, 990, true, 100).is_by_limit);
}

TEST_CASE("memory is taken from the tenant that holds most") {
  std::vector<ResidentVm> vms{
      {"alone", "modest", 500}, {"small", "greedy", 300}, {"large", "greedy", 400}};
  const auto chosen = [&](std::int64_t available_mib) -> std::string {
    const ResidentVm* vm = choose_vm_to_suspend(vms, available_mib, 600);
    return vm == nullptr ? "none" : vm->sandbox;
  };
  CHECK(chosen(600) == "none");
  CHECK(chosen(599) == "large");
  vms[2].is_exempt = true;
  CHECK(chosen(599) == "small");

  vms[2].is_leaving = true;
  CHECK(chosen(250) == "none");
  CHECK(chosen(150) == "alone");
  vms[1].is_growing = true;
  CHECK(chosen(350) == "none");
  CHECK(chosen(250) == "small");
}

TEST_CASE("the tightest cgroup above the VMs counts, and its page cache is available") {
  const bool is_v2 = GENERATE(true, false);
  const TemporaryFolder mount;
  const auto make_group = [&](const Path& name, const std::string& limit) {
    const Path group = mount.path / name;
    make_folder(group);
    replace_file(group / (is_v2 ? "memory.max" : "memory.limit_in_bytes"), limit + '\n');
    replace_file(group / (is_v2 ? "memory.current" : "memory.usage_in_bytes"), "62914560\n");
    replace_file(group / "memory.stat", is_v2
                                            ? "anon 1\ninactive_file 2097152\nactive_file 1048576\n"
                                            : "active_file 9999999\ntotal_inactive_file 2097152\n"
                                              "total_active_file 1048576\n");
  };
  make_group("pod", "67108864");
  make_group("pod/vms", is_v2 ? "max" : "9223372036854771712");
  const MemoryLevel level = MemoryGauge(mount.path, "/pod/vms").read();
  CHECK(level.total_mib == 64);
  CHECK(level.available_mib == 7);
  CHECK(MemoryGauge(mount.path, "/elsewhere").read().total_mib > 64);
}

TEST_CASE("the server resumes only its own pause, and gives the sandbox no more time") {
  Sandbox sandbox{.id = "sbx_1"};
  Instant now = some_time;
  const auto submit = [&](const SandboxCommand& command) {
    now += std::chrono::seconds(1);
    Result<Decision<Sandbox>> decided = decide(sandbox, command, now);
    for (const Sandbox::Fact& fact : decided.value().facts) evolve(sandbox, fact, now);
  };
  const auto carry_out = [&](OperationKind kind, std::optional<Reason> reason) {
    const Requester by = reason ? Requester::resource_limit : Requester::client;
    submit(RequestOperation{{.operation = "op", .kind = kind, .by = by, .reason = reason}});
    submit(ReportDone{sandbox.step});
  };
  submit(CreateSandbox{{"ours", {.lifetime = {.timeout_ms = 60'000}}, "first"}, "create"});
  submit(ReportDone{sandbox.step, Provision{}});
  const Instant deadline = sandbox.deadline.value().at;
  const Reason full{std::string(disk_limit), ""};
  const Reason room{"disk_available", ""};

  carry_out(OperationKind::pause_sandbox, full);
  CHECK(sandbox.reason == full);
  carry_out(OperationKind::resume_sandbox, room);
  CHECK(sandbox.phase == SandboxPhase::running);
  CHECK_FALSE(sandbox.reason);
  CHECK(sandbox.deadline.value().at == deadline);

  carry_out(OperationKind::pause_sandbox, full);
  carry_out(OperationKind::pause_sandbox, std::nullopt);
  carry_out(OperationKind::resume_sandbox, room);
  CHECK(sandbox.phase == SandboxPhase::paused);
}

}  // namespace
}  // namespace airlock::testing
