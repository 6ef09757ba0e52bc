#include "server/cluster_node.hpp"

#include <boost/asio/signal_set.hpp>

#include "base/concurrency.hpp"
#include "base/crypto.hpp"
#include "base/threads.hpp"
#include "cluster/membership/identity.hpp"
#include "server/service_manager.hpp"
#include "service/node_services.hpp"

namespace airlock {
namespace {

// A lone host gets its name only with its claim to the bucket.
cluster::NodeSettings named_as_in(const DataDirectory& data, cluster::NodeSettings settings) {
  settings.name = cluster::read_identity(data).value().name;
  return settings;
}

}  // namespace

bool agree_with_cluster(const ClusterSettings& settings, const DataDirectory& data) {
  const File claim = data.claim();
  Threads threads;
  const Runtime runtime = threads.runtime();
  ClusterStores stores(runtime, settings, data);
  asio::signal_set signals(runtime.io, SIGINT, SIGTERM);
  bool has_met = false;
  const auto meet = [&]() -> Task<void> {
    co_await detached(stores.agree());
    tell_service_manager("STATUS=");
    has_met = true;
  };
  // Otherwise a restart of the service, as by an upgrade of the package, would wait as long.
  constexpr std::chrono::seconds patience{5};
  const Alarm waiting = runtime.clock.after(
      patience, [awaited = std::string(settings.etcd ? "etcd" : "the object store")] {
        tell_service_manager("READY=1\nSTATUS=waiting for " + awaited);
      });
  // Pending coroutines must be destroyed before the objects that they refer to.
  const std::shared_ptr<Threads> shutting_down(&threads, std::mem_fn(&Threads::shut_down));
  threads.run(either(meet(), discard(signals.async_wait(asio::use_awaitable))));
  return has_met;
}

ClusterNode::ClusterNode(const ClusterSettings& settings, const Host& host)
    : runtime_(host.core.runtime()),
      stores_(runtime_, settings, host.data),
      objects_(stores_.objects(), stores_.records(), cluster::read_identity(host.data).value()),
      folder_store_(runtime_, stores_.records(), objects_, host.data.cluster() / "shelf",
                    random_bytes),
      peers_(runtime_, host.data.read_key(), host.options.tls_certificate),
      fence_(runtime_, host.data),
      surroundings_{host.core, stores_.records(), objects_, folder_store_, peers_, fence_},
      node_(surroundings_, named_as_in(host.data, settings.node)),
      sharing_(surroundings_, node_, host.templates),
      router_(node_, peers_, host.core, host.credentials, host.api) {}

std::vector<std::string> ClusterNode::service_urls() const {
  std::vector<std::string> urls = stores_.urls();
  for (const auto& [name, member] : node_.members()) {
    if (!member.url.empty()) urls.push_back(member.url);
  }
  return urls;
}

// Nodes come and go, and a name may lead to other addresses later.
Task<void> ClusterNode::keep_services_reserved() {
  constexpr int seconds_between_lookups = 30;
  for (;;) {
    const std::vector<std::string> urls = service_urls();
    co_await surroundings_.core.node_services().reserve_services(urls);
    for (int waited = 0; waited < seconds_between_lookups && service_urls() == urls; ++waited) {
      co_await runtime_.clock.sleep(std::chrono::seconds(1));
    }
  }
}

Task<void> ClusterNode::leave() {
  co_await node_.leave();
  co_await stores_.flush();
}

Task<void> ClusterNode::join() {
  co_await stores_.start();
  co_await objects_.check_at_start(runtime_.clock);
  co_await sharing_.require_fit();
  co_await node_.join();
  co_await surroundings_.core.node_services().reserve_services(service_urls());
  spawn(runtime_.io, keep_services_reserved());
  co_await sharing_.start();
  spawn(runtime_.io, folder_store_.collect_garbage());
}

}  // namespace airlock
