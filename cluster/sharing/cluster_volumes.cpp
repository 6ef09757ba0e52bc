#include "cluster/sharing/cluster_volumes.hpp"

#include "service/node_services.hpp"
#include "service/volumes/volume_requests.hpp"

namespace airlock::cluster {
namespace {

constexpr const char* wake_volume_verb = "wake volume";
constexpr const char* serve_volume_verb = "serve volume";
// It may have to wait for room, and then for a boot.
constexpr std::chrono::minutes volume_wake_timeout{2};

}  // namespace

ClusterVolumes::ClusterVolumes(const NodeSurroundings& around, const Neighbours& neighbours)
    : core_(around.core), neighbours_(neighbours), here_(around.core.volumes().keepers()) {
  around.peers.serve(wake_volume_verb, std::bind_front(&ClusterVolumes::answer_wake, this));
  around.peers.serve_stream(serve_volume_verb,
                            [this](const Json& asked, asio::ip::tcp::socket& caller) {
                              return here_.serve(asked.get<VolumeClient>(), caller);
                            });
  core_.node_services().attach(*this);
}

ClusterVolumes::~ClusterVolumes() { core_.node_services().attach(here_); }

Task<Json> ClusterVolumes::answer_wake(Json asked) {
  const auto client = asked.get<VolumeClient>();
  const Node::OwnerLocation location =
      co_await neighbours_.node().locate(keeper_of(client.volume), true);
  if (location.elsewhere) throw Failure(Errc::service_unavailable, "the volume has moved");
  co_await here_.wake(client);
  co_return Json::object();
}

Task<std::optional<Member>> ClusterVolumes::reach(const VolumeClient& client, bool afresh) {
  const Node::OwnerLocation location =
      co_await neighbours_.node().locate(keeper_of(client.volume), afresh);
  if (location.elsewhere) {
    co_await neighbours_.peers().call(*location.elsewhere, wake_volume_verb, client,
                                      volume_wake_timeout);
  } else {
    co_await here_.wake(client);
  }
  co_return location.elsewhere;
}

// The node that had it last is tried first, which needs no etcd.
Task<std::optional<Member>> ClusterVolumes::reach(const VolumeClient& client) {
  try {
    co_return co_await reach(client, false);
  } catch (const Failure& failure) {
    if (failure.code() != Errc::service_unavailable) throw;
  }
  co_return co_await reach(client, true);
}

Task<void> ClusterVolumes::wake(VolumeClient client) { co_await reach(client); }

Task<void> ClusterVolumes::serve(VolumeClient client, asio::ip::tcp::socket& guest) {
  if (const std::optional<Member> node = co_await reach(client))
    co_return co_await neighbours_.peers().join(*node, serve_volume_verb, client, guest);
  // A keeper that has left meanwhile is not a volume that is gone.
  if (const std::optional<Error> error = co_await error_from(here_.serve(client, guest)))
    throw Failure(Errc::service_unavailable, error->message);
}

}  // namespace airlock::cluster
