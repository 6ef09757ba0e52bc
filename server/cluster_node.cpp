#include "server/cluster_node.hpp"

#include <boost/asio/signal_set.hpp>

#include "base/concurrency.hpp"
#include "base/crypto.hpp"
#include "base/threads.hpp"
#include "cluster/membership/identity.hpp"
#include "server/service_manager.hpp"
#include "service/node_services.hpp"

namespace airlock {

bool agree_with_cluster(const ClusterSettings& settings, const DataDirectory& data) {
  const File claim = data.claim();
  Threads threads;
  const Runtime runtime = threads.runtime();
  cluster::EtcdCoordinator etcd(runtime, settings.etcd);
  asio::signal_set signals(runtime.io, SIGINT, SIGTERM);
  bool has_met = false;
  const auto meet = [&]() -> Task<void> {
    co_await detached(cluster::agree_on_identity(runtime, etcd, data, settings.node.name));
    tell_service_manager("STATUS=");
    has_met = true;
  };
  // Otherwise a restart of the service, as by an upgrade of the package, would wait as long.
  constexpr std::chrono::seconds patience{5};
  const Alarm waiting = runtime.clock.after(
      patience, [] { tell_service_manager("READY=1\nSTATUS=waiting for etcd"); });
  // Pending coroutines must be destroyed before the objects that they refer to.
  const std::shared_ptr<Threads> shutting_down(&threads, std::mem_fn(&Threads::shut_down));
  threads.run(either(meet(), discard(signals.async_wait(asio::use_awaitable))));
  return has_met;
}

ClusterNode::ClusterNode(const ClusterSettings& settings, const Host& host)
    : runtime_(host.core.runtime()),
      etcd_urls_(settings.etcd.urls),
      etcd_(runtime_, settings.etcd),
      s3_(runtime_, settings.s3),
      objects_(s3_, etcd_, cluster::read_identity(host.data).value()),
      folder_store_(runtime_, etcd_, objects_, host.data.cluster() / "shelf", random_bytes),
      peers_(runtime_, host.data.read_key(), host.options.tls_certificate),
      fence_(runtime_, host.data),
      surroundings_{host.core, etcd_, objects_, folder_store_, peers_, fence_},
      node_(surroundings_, settings.node),
      sharing_(surroundings_, node_, host.templates),
      router_(node_, peers_, host.core, host.credentials, host.api) {}

std::vector<std::string> ClusterNode::service_urls() const {
  std::vector<std::string> urls = etcd_urls_;
  urls.push_back(s3_.bucket_url());
  for (const auto& [name, member] : node_.members()) urls.push_back(member.url);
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

Task<void> ClusterNode::join() {
  co_await objects_.check_at_start(runtime_.clock);
  co_await sharing_.require_fit();
  co_await node_.join();
  co_await surroundings_.core.node_services().reserve_services(service_urls());
  spawn(runtime_.io, keep_services_reserved());
  co_await sharing_.start();
  spawn(runtime_.io, folder_store_.collect_garbage());
}

}  // namespace airlock
