#include "server/server.hpp"

#include <spdlog/spdlog.h>

#include <boost/asio/signal_set.hpp>

#include "base/concurrency.hpp"
#include "base/crypto.hpp"
#include "base/descriptor_limit.hpp"
#include "base/threads.hpp"
#include "cluster/membership/identity.hpp"
#include "events/log/access_files.hpp"
#include "events/log/log_folder.hpp"
#include "http/api.hpp"
#include "http/field.hpp"
#include "http/native/network_policy.hpp"
#include "http/observer.hpp"
#include "http/tracing/tracer.hpp"
#include "http/transport/listener.hpp"
#include "images/catalog/template_catalog.hpp"
#include "server/cluster_node.hpp"
#include "server/installation.hpp"
#include "service/core_surroundings.hpp"
#include "vmm-adapter/host.hpp"
#include "vmm-adapter/memory_gauge.hpp"
#include "vmm-adapter/select.hpp"

// jemalloc reads this. Its thread sleeps unless there is memory to give back.
[[gnu::used]] const char* malloc_conf =
    "narenas:2,thp:never,background_thread:true,dirty_decay_ms:2000";

namespace airlock {
namespace {

CoreSettings core_settings(const ServeOptions& options) {
  const std::int64_t budget_mib =
      options.memory_budget_mib != 0 ? options.memory_budget_mib : host_memory_mib("MemTotal");
  return {.warm_machines = options.warm,
          .memory_mib_max = options.max_memory_mib,
          .output_bytes_max = std::uint64_t{1024} * 1024 * options.output_limit_mib,
          .boot_timeout = std::chrono::seconds(options.boot_timeout_seconds),
          .starts_at_once = 2 * host_cpu_count(),
          .request_queue_length = options.request_queue,
          .admission = {.machines = options.max_sandboxes,
                        .memory_mib =
                            std::llround(static_cast<double>(budget_mib) * options.overcommit),
                        .free_memory_mib = options.min_free_memory_mib,
                        .free_disk_mib = options.min_free_disk_mib,
                        .queue_length = options.admission_queue,
                        .timeout = std::chrono::seconds(options.admission_timeout_seconds)},
          .egress = options.egress,
          .egress_profiles = http::native::read_egress_profiles(options.egress_profiles),
          .keep_output = http::parse_duration(options.keep_output),
          .keep_history = http::parse_duration(options.keep_history)};
}

HostProbe host_probe(const DataDirectory& data, const Vmm& vmm, const ServeOptions& options) {
  return [root = data.root(),
          gauge = MemoryGauge::for_vms(vmm.isolation().cgroups, options.host.cgroup_parent)] {
    const MemoryLevel memory = gauge.read();
    const std::filesystem::space_info disk = space(root);
    return HostRoom{.memory_mib = memory.available_mib,
                    .disk_mib = static_cast<std::int64_t>(disk.available >> 20),
                    .memory_total_mib = memory.total_mib,
                    .disk_used_mib = static_cast<std::int64_t>((disk.capacity - disk.free) >> 20)};
  };
}

VmmSettings vmm_settings(const DataDirectory& data, const ServeOptions& options, ServerRole role) {
  VmmSettings settings = options.host;
  if (role == ServerRole::standalone) {
    settings.lifetime = MachineLifetime::beyond_server;
    settings.jails_folder = data.root() / "spare-jails";
  }
  return settings;
}

class RealBackend final : public Backend {
 public:
  RealBackend(const Runtime& runtime, const DataDirectory& data, const ServeOptions& options,
              ServerRole role)
      : vmm_(make_vmm(runtime, vmm_settings(data, options, role))),
        stock_(runtime, *vmm_,
               ImageCache(runtime, data.images(), default_cache_folder(),
                          installed_data_folder() / "images"),
               core_settings(options).boot_timeout),
        templates_(runtime, stock_, data.templates(), options.max_base_snapshots) {}

  Vmm& vmm() override { return *vmm_; }
  Templates& templates() override { return templates_; }

 private:
  std::unique_ptr<Vmm> vmm_;
  StockTemplates stock_;
  TemplateCatalog templates_;
};

File claim_for_new_server(const DataDirectory& data, const ServeOptions& options) {
  File claim = data.claim();
  if (options.cluster.object_store.empty()) cluster::require_no_membership(data);
  remove_path(data.addresses());
  return claim;
}

std::unique_ptr<http::ServerCertificate> load_server_certificate(const Runtime& runtime,
                                                                 const ServeOptions& options) {
  if (options.tls_certificate.empty() != options.tls_key.empty()) {
    throw Failure(Errc::invalid_request, "give both --tls-cert and --tls-key");
  }
  if (options.tls_key.empty()) return nullptr;
  return std::make_unique<http::ServerCertificate>(runtime, options.tls_certificate,
                                                   options.tls_key);
}

http::Credentials credentials_of(const Core& core, const DataDirectory& data,
                                 const ServeOptions& options) {
  Clock& clock = core.runtime().clock;
  const std::string key = data.read_key();
  http::Credentials credentials(key, core.tokens().table(), clock);
  if (options.admin_token_file.empty()) return credentials;
  const std::string token = http::read_api_token(options.admin_token_file);
  const std::string digest = to_hex(hmac_sha256(key, "given\n" + token));
  credentials.accept_given(token, AccessFiles(data).first_use_of(digest, clock.now()));
  return credentials;
}

http::LoggedRequests logged_requests_of(const ServeOptions& options) {
  http::LoggedRequests logged{};
  airlock::from_json(Json(options.logged_requests), logged);
  return logged;
}

http::Listener guarded_listener(const Runtime& runtime, const std::string& address,
                                http::ServerCertificate* certificate, const ServeOptions& options) {
  http::Listener listener(runtime.io, address, certificate);
  if (certificate != nullptr || options.allows_plain_http || listener.is_on_loopback())
    return listener;
  throw Failure(Errc::invalid_request, "on " + address +
                                           " tokens would cross the network in the clear; give "
                                           "--tls-cert and --tls-key, or --allow-plain-http");
}

// A quarter of the descriptors is kept for the log and the VMs.
std::size_t connections_that_fit(const ServeOptions& options) {
  const long descriptors_each = options.tls_key.empty() ? 1 : 3;
  return std::min<long>(options.max_connections, sysconf(_SC_OPEN_MAX) * 3 / 4 / descriptors_each);
}

}  // namespace

struct Server::Parts {
  Parts(const ServeOptions& options, ServerRole role, const BackendFactory& substitute)
      : data(options.data_dir),
        claim(claim_for_new_server(data, options)),
        runtime(threads.runtime()),
        certificate(load_server_certificate(runtime, options)),
        listener(guarded_listener(runtime, options.listen, certificate.get(), options)),
        data_listener(guarded_listener(runtime, options.data_listen, certificate.get(), options)),
        backend(substitute ? substitute(runtime)
                           : std::make_unique<RealBackend>(runtime, data, options, role)),
        store(open_log(data,
                       [this](const Error& error) {
                         post(runtime.io, [this, error] { note_log_failure(error); });
                       })),
        core({.runtime = runtime,
              .log_executor = threads.log_executor(),
              .data = data,
              .secret = data.read_key(),
              .random = random_bytes,
              .host_room = host_probe(data, backend->vmm(), options),
              .store = *store,
              .vmm = backend->vmm(),
              .templates = backend->templates()},
             core_settings(options)),
        credentials(credentials_of(core, data, options)),
        api(core, credentials, options.domain, metrics),
        cluster_node(node_for(options)),
        tracer(options.otlp_endpoint.empty()
                   ? nullptr
                   : std::make_unique<http::Tracer>(router(), core, options.otlp_endpoint)),
        observer(tracer ? *tracer : router(), metrics, logged_requests_of(options)),
        connection_limits(runtime, connections_that_fit(options)),
        service{observer, runtime.clock, std::chrono::seconds(options.request_timeout_seconds),
                connection_limits},
        endpoint{
            listener.url(), data_listener.url(),
            http::api_token_from(first_token_secret(data.read_key(), core.tokens().first().id)),
            options.domain},
        signals(runtime.io),
        stop_requested(runtime.io),
        suspends_on_exit(options.on_exit == "suspend") {}

  ~Parts() {
    core.stop_actors();
    threads.shut_down();
  }

  std::unique_ptr<ClusterNode> node_for(const ServeOptions& options) {
    const std::optional<ClusterSettings> settings = cluster_settings(options);
    if (!settings) return nullptr;
    TemplateCatalog* catalog = backend->templates().catalog();
    if (catalog == nullptr) throw Failure(Errc::invalid_request, "this backend has no clusters");
    return std::make_unique<ClusterNode>(
        *settings, ClusterNode::Host{options, data, core, *catalog, credentials, api});
  }

  http::Handler& router() { return cluster_node ? cluster_node->router() : api; }

  void request_stop() {
    stopping = true;
    stop_requested.notify();
  }

  // After an I/O error RocksDB takes no write until it is reopened, and only then is it known what
  // it has stored. A start settles both, as after a crash, so this throws out of run().
  void note_log_failure(const Error& error) {
    if (error.code != Errc::capacity_unavailable) {
      throw Failure(error.code, error.message + "; the server exits, and its VMs run on");
    }
    if (core.is_log_full()) return;
    spdlog::error("{}", error.message);
    core.set_log_full(true);
    spawn(runtime.io, await_room_for_log());
  }

  // A server that is not ready may get no request that would try the log again.
  Task<void> await_room_for_log() {
    const auto write_nothing = [this] { store->write({}); };
    do {
      co_await runtime.clock.sleep(retry_delay);
    } while (co_await error_from(blocking(threads.log_executor(), write_nothing)));
    core.set_log_full(false);
    spdlog::info("the event log has room again");
  }

  Task<void> serve() {
    signals.async_wait([this](auto /*error*/, int number) {
      if (number == SIGUSR2) suspends_on_exit = false;  // For a restart.
      request_stop();
    });
    if (cluster_node) co_return co_await serve_as_node();
    co_await open();
    co_await until_stopping();
    co_await close();
  }

  Task<void> serve_as_node() {
    cluster::Node& node = cluster_node->node();
    co_await either(detached(cluster_node->join()), until_stopping());
    if (stopping) co_return;
    co_await open();
    co_await node.start();
    co_await either(node.expulsion(), until_stopping());
    // An expelled node's sandboxes may be others' now, so leave them alone until it has rejoined.
    if (!stopping) co_return;
    const auto close_and_leave = [](Parts& parts) -> Task<void> {
      co_await parts.close();
      co_await parts.cluster_node->leave();
    };
    const auto give_up = [&]() -> Task<void> {
      co_await node.fencing();
      spdlog::warn("this node has no lease, so its VMs stay as they are until its next start");
    };
    co_await either(detached(close_and_leave(*this)), give_up());
  }

  Task<void> open() {
    co_await core.take_over_host();
    co_await core.recover();
    spawn(runtime.io, listener.serve(service));
    spawn(runtime.io, data_listener.serve(service));
  }

  Task<void> until_stopping() {
    co_await stop_requested.until([this] { return stopping; });
  }

  Task<void> close() {
    co_await api.site().sockets.close_all();
    co_await core.drain(suspends_on_exit);
    if (tracer) co_await tracer->flush();
  }

  DataDirectory data;
  File claim;
  Threads threads;
  Runtime runtime;
  std::unique_ptr<http::ServerCertificate> certificate;
  http::Listener listener;
  http::Listener data_listener;
  std::unique_ptr<Backend> backend;
  std::unique_ptr<KeyValueStore> store;
  Core core;
  http::Credentials credentials;
  http::Metrics metrics;
  http::Api api;
  std::unique_ptr<ClusterNode> cluster_node;  ///< Null on a single host.
  std::unique_ptr<http::Tracer> tracer;       ///< Null with no collector.
  http::Observer observer;
  http::ConnectionLimits connection_limits;
  http::Service service;
  Endpoint endpoint;
  asio::signal_set signals;
  Condition stop_requested;
  bool suspends_on_exit;
  bool stopping = false;
};

Server::Server(const ServeOptions& options, ServerRole role, const BackendFactory& substitute) {
  raise_descriptor_limit();  // Each VM and each stream takes some.
  parts_ = std::make_unique<Parts>(options, role, substitute);
  const Vmm& vmm = parts_->backend->vmm();
  if (role == ServerRole::standalone) {
    parts_->signals.add(SIGINT);
    parts_->signals.add(SIGTERM);
    parts_->signals.add(SIGUSR2);
    if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN)
      parts_->signals.add(SIGHUP);  // Unless under nohup.
  }
  if (vmm.platform().accel == "tcg" && options.host.accel != "tcg") {
    spdlog::warn(
        "no KVM here, so VMs run in software emulation: it is slow, and QEMU does not treat it as "
        "a security boundary (see `airlock doctor`)");
  }
  if (role == ServerRole::standalone) {
    const Platform& platform = vmm.platform();
    spdlog::info("Sandboxes run on {} {} ({}), with isolation level {}", platform.vmm,
                 platform.vmm_version, platform.accel, vmm.isolation().level());
    if (const auto obstacle = vmm.why_no_network()) {
      spdlog::warn("Guests have no network: {}", *obstacle);
    }
  }
  const auto advertised = [&](const std::string& own) {
    return options.advertised_url.empty() ? own : options.advertised_url;
  };
  Json addresses{{"api_url", advertised(endpoint().api_url)},
                 {"data_plane_url", advertised(endpoint().data_plane_url)},
                 {"domain", options.domain}};
  if (parts_->certificate)
    addresses["certificate"] = absolute(Path(options.tls_certificate)).string();
  const auto publish = [file = parts_->data.addresses(), addresses](const std::string& token) {
    Json all = addresses;
    all["first_token"] = token;
    replace_file(file, to_text(all));
  };
  publish(parts_->core.tokens().first().id);
  parts_->core.tokens().on_rotation(publish);
}

Server::~Server() = default;

const Endpoint& Server::endpoint() const { return parts_->endpoint; }

Server::Ending Server::run() {
  parts_->threads.run(parts_->serve());
  return parts_->stopping ? Ending::stopped : Ending::expelled;
}

void Server::stop() {
  post(parts_->runtime.io, [this] { parts_->request_stop(); });
}

}  // namespace airlock
