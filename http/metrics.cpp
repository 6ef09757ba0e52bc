#include "http/metrics.hpp"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include <unistd.h>

#include <ctime>
#include <sstream>
#include <unordered_map>

#include "service/access/tenant_requests.hpp"
#include "service/fleet/webhook_requests.hpp"
#include "service/host/fleet_requests.hpp"
#include "service/host/pool_requests.hpp"

namespace airlock::http {
namespace {

constexpr double bytes_per_mib = 1024 * 1024;

/// Figures as they are at one scrape.
struct Readings {
  prometheus::Registry registry;

  void set(const char* name, const char* help, auto value, const prometheus::Labels& labels = {}) {
    prometheus::BuildGauge().Name(name).Help(help).Register(registry).Add(labels).Set(
        static_cast<double>(value));
  }

  void total(const char* name, const char* help, auto value, const prometheus::Labels& labels) {
    prometheus::BuildCounter().Name(name).Help(help).Register(registry).Add(labels).Increment(
        static_cast<double>(value));
  }

  void add_tenant(const std::string& name, const TenantUsage& usage) {
    using enum SandboxPhase;
    PhaseCounts counts = usage.sandboxes;
    counts.insert({{running, 0}, {paused, 0}, {suspended, 0}, {stopped, 0}, {failed, 0}});
    for (const auto& [phase, count] : counts) {
      set("airlock_sandboxes", "Sandboxes that exist.", count,
          {{"tenant", name}, {"state", name_of(phase)}});
    }
    set("airlock_tenant_memory_bytes", "The sizes of a tenant's VMs.",
        bytes_per_mib * static_cast<double>(usage.load.memory_mib), {{"tenant", name}});
  }

  void add_host(const HostUsage& host) {
    const auto bytes = [](std::int64_t mib) { return bytes_per_mib * static_cast<double>(mib); };
    set("airlock_vms", "Sandboxes that have a VM.", host.load.machines);
    set("airlock_vms_max", "How many may.", host.limits.machines);
    set("airlock_vms_waiting", "Sandboxes that wait for room.", host.waiting);
    set("airlock_vm_memory_bytes", "The sizes of all VMs.", bytes(host.load.memory_mib));
    set("airlock_vm_memory_max_bytes", "What they may add up to.", bytes(host.limits.memory_mib));
    set("airlock_host_free_memory_bytes", "Available on the host.", bytes(host.free.memory_mib));
    set("airlock_host_free_disk_bytes", "Free for the data directory.", bytes(host.free.disk_mib));
  }

  void add_pool(const PoolStatus& pool) {
    const prometheus::Labels labels{
        {"pool", pool.key.id()}, {"template", pool.key.template_name}, {"tenant", pool.key.tenant}};
    set("airlock_pool_target_vms", "How many a warm pool should have.", pool.target, labels);
    set("airlock_pool_ready_vms", "How many wait for a sandbox.", pool.ready, labels);
    set("airlock_pool_warming_vms", "How many are being made.", pool.warming, labels);
    total("airlock_pool_claims_total", "Creates that it has served.", pool.claimed, labels);
    total("airlock_pool_misses_total", "Creates that it had no VM for.", pool.missed, labels);
  }

  void add_process() {
    std::istringstream pages(read_file("/proc/self/statm").value_or(""));
    long mapped = 0;
    long resident = 0;
    pages >> mapped >> resident;
    set("process_resident_memory_bytes", "The server's own.", resident * sysconf(_SC_PAGESIZE));
    set("process_open_fds", "Open descriptors.", list_folder("/proc/self/fd").size());
    set("process_max_fds", "Their limit.", sysconf(_SC_OPEN_MAX));
    total("process_cpu_seconds_total", "The server's own, without its VMs.",
          static_cast<double>(std::clock()) / CLOCKS_PER_SEC, {});
  }
};

}  // namespace

struct Metrics::Requests {
  prometheus::Registry registry;
  prometheus::Family<prometheus::Counter>& counts = prometheus::BuildCounter()
                                                        .Name("airlock_http_requests_total")
                                                        .Help("Requests that have been answered.")
                                                        .Register(registry);
  prometheus::Family<prometheus::Histogram>& times =
      prometheus::BuildHistogram()
          .Name("airlock_http_request_duration_seconds")
          .Help("From a request to the start of its answer.")
          .Register(registry);
  prometheus::Histogram::BucketBoundaries buckets{0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60};
  /// By their labels in one string, since the library's own look-up copies them all.
  std::unordered_map<std::string, std::pair<prometheus::Counter*, prometheus::Histogram*>> known;
};

Metrics::Metrics() : requests_(std::make_unique<Requests>()) {}
Metrics::~Metrics() = default;

void Metrics::count(const Served& served, int status, std::chrono::duration<double> time) {
  auto& [counter, histogram] = requests_->known[served.route + '\n' + served.api + '\n' +
                                                served.tenant + '\n' + std::to_string(status)];
  if (counter == nullptr) {
    prometheus::Labels labels{{"api", served.api}, {"route", served.route}};
    histogram = &requests_->times.Add(labels, requests_->buckets);
    labels.insert({{"tenant", served.tenant}, {"status", std::to_string(status)}});
    counter = &requests_->counts.Add(labels);
  }
  histogram->Observe(time.count());
  counter->Increment();
}

Task<std::string> Metrics::report(const Core& core, bool is_ready) const {
  Readings now;
  now.set("airlock_build_info", "Always 1.", 1, {{"version", AIRLOCK_VERSION}});
  now.set("airlock_ready", "Whether a create can succeed.", is_ready);
  now.add_host(co_await core.fleet().of_host());
  for (const PoolStatus& pool : core.pools().pools()) now.add_pool(pool);
  for (const auto& [name, tenant] : core.tenants().all()) {
    now.add_tenant(name, core.fleet().of_tenant(name));
    const auto is_failing = [](const WebhookView& view) { return !view.has_ended && view.failure; };
    now.set("airlock_webhooks_failing", "Webhooks whose next event is not getting through.",
            std::ranges::count_if(core.webhooks().list({name}), is_failing), {{"tenant", name}});
  }
  co_return co_await blocking(core.runtime().pool, [&] {
    now.add_process();
    const prometheus::TextSerializer format;
    return format.Serialize(now.registry.Collect()) +
           format.Serialize(requests_->registry.Collect());
  });
}

}  // namespace airlock::http
