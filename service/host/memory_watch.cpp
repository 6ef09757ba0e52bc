#include "service/host/memory_watch.hpp"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include "actors/runners/runners.hpp"
#include "service/host/limit_operations.hpp"
#include "vmm-adapter/memory_gauge.hpp"

namespace airlock {
namespace {

// An idle guest's memory drifts by less from one look to the next.
constexpr std::int64_t growth_mib_min = 4;

bool is_leaving_memory(const Sandbox& sandbox) {
  return sandbox.phase == SandboxPhase::deleting ||
         std::ranges::any_of(sandbox.operations, [](const OperationQueued& operation) {
           return operation.reason && operation.reason->code == memory_pressure;
         });
}

}  // namespace

Task<void> MemoryWatch::run() {
  for (;;) {
    co_await arrival_.until([this] { return !runners_.busy_sandboxes().empty(); });
    if (services_.draining) co_return;
    Duration rest = retry_delay;
    const auto look_once = [&]() -> Task<void> { rest = co_await look(); };
    if (const std::optional<Error> error = co_await error_from(look_once())) {
      spdlog::warn("the memory's use could not be looked at: {}", error->message);
    }
    co_await services_.runtime.clock.sleep(rest);
  }
}

Task<Duration> MemoryWatch::look() {
  HostRoom host = co_await services_.on_pool(services_.host_room);
  const std::int64_t reserve_mib = services_.memory_reserve_mib(host);
  if (host.memory_mib >= reserve_mib) {
    last_resident_mib_.clear();
    co_return time_to_next_look(host.memory_mib - reserve_mib, {});
  }
  if (end_pooled_vms() && host.memory_mib >= reserve_mib / 2) co_return watch_interval_min;

  const Instant start = services_.runtime.clock.now();
  const std::vector<ResidentVm> vms = co_await measure(host);
  // Read after the VMs, or a VM that had just ended would seem to have freed nothing.
  host = co_await services_.on_pool(services_.host_room);
  const Duration worked = services_.runtime.clock.now() - start;
  const ResidentVm* chosen = choose_vm_to_suspend(vms, host.memory_mib, reserve_mib);
  const SandboxRunner* runner =
      chosen != nullptr ? runners_.sandbox_runner(chosen->sandbox) : nullptr;
  if (runner == nullptr) co_return time_to_next_look(0, worked);

  // The pause stops its growth at once, and stands even if the disk has no room for the suspend.
  co_await impose(services_, runner->sandbox(),
                  {OperationKind::pause_sandbox, OperationKind::suspend_sandbox},
                  {std::string(memory_pressure),
                   fmt::format("the host was running out of memory, and the sandbox held {} MiB",
                               chosen->mib)});
  co_return Duration(1);
}

bool MemoryWatch::end_pooled_vms() const {
  const bool has_any = std::ranges::any_of(
      pool_.statuses(), [](const PoolStatus& pool) { return pool.ready + pool.warming > 0; });
  if (has_any) capacity_.on_host_short();
  return has_any;
}

Task<std::vector<ResidentVm>> MemoryWatch::measure(HostRoom host) {
  std::set<std::string> stuck;  // Paused, since a suspend has failed.
  std::vector<ResidentVm> vms;
  const Instant now = services_.runtime.clock.now();
  for (const std::string& id : runners_.busy_sandboxes()) {
    const Sandbox& sandbox = runners_.sandbox_runner(id)->sandbox();
    if (!holds_machine(sandbox)) continue;
    if (sandbox.reason && sandbox.reason->code == memory_pressure) stuck.insert(id);
    vms.push_back({.sandbox = id,
                   .tenant = served_tenant(sandbox),
                   .is_leaving = is_leaving_memory(sandbox),
                   .is_exempt = rests_after_failure(sandbox, now)});
  }
  co_await services_.on_pool([&] {
    for (ResidentVm& vm : vms) vm.mib = resident_mib(services_.data.sandboxes() / vm.sandbox);
  });
  const std::map<std::string, std::int64_t> before = std::exchange(last_resident_mib_, {});
  for (ResidentVm& vm : vms) {
    if (stuck.contains(vm.sandbox) && host.disk_mib < vm.mib + disk_floor_mib) vm.is_exempt = true;
    const auto last = before.find(vm.sandbox);
    vm.is_growing = last != before.end() && vm.mib >= last->second + growth_mib_min;
    // A VMM that is ending shows no memory a moment before the host has it back.
    if (vm.is_leaving && last != before.end()) vm.mib = std::max(vm.mib, last->second);
    last_resident_mib_[vm.sandbox] = vm.mib;
  }
  co_return vms;
}

}  // namespace airlock
