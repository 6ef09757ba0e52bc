#include "cluster/membership/identity.hpp"

#include <spdlog/spdlog.h>

#include "cluster/alone/host_mirror.hpp"
#include "cluster/records.hpp"
#include "cluster/wrong_settings.hpp"

namespace airlock::cluster {
namespace {

constexpr std::size_t identity_bytes = 8;
constexpr std::chrono::seconds availability_retry_delay{1};

Path identity_file(const DataDirectory& data) { return data.cluster() / "identity.json"; }

std::string way_out_of_cluster(const DataDirectory& data) {
  return "remove " + data.cluster().string() + " only if that cluster is gone for good";
}

void require_same_node(const DataDirectory& data, const NodeIdentity& own, const std::string& name,
                       const std::optional<Entry>& cluster_record) {
  if (!cluster_record || decode_record<ClusterRecord>(*cluster_record).id != own.cluster) {
    throw wrong_settings("this etcd does not hold the cluster that " + data.root().string() +
                         " belongs to; check --etcd, and " + way_out_of_cluster(data));
  }
  if (own.name != name) {
    throw wrong_settings(data.root().string() + " belongs to the node " + own.name +
                         "; give --node-name " + own.name);
  }
}

void require_no_backup_of(const std::string& cluster, const DataDirectory& data) {
  const Path file = data.root() / "backed-up-node.json";
  const std::optional<std::string> text = read_file(file);
  if (!text || decode_versioned<NodeIdentity>(file.string(), *text).cluster != cluster) return;
  throw wrong_settings(data.root().string() +
                       " is a backup of a node of this cluster, which has gone on "
                       "since; serve it alone, or in a new cluster");
}

void take_cluster_key(const DataDirectory& data, const std::string& key) {
  if (key == data.read_key()) return;
  if (exists(data.log())) {
    throw wrong_settings(data.root().string() +
                         " has served with a key of its own, so it can only be a "
                         "cluster's first node; join with an empty data directory");
  }
  replace_file(data.root() / "key", key);
}

}  // namespace

std::optional<NodeIdentity> read_identity(const DataDirectory& data) {
  const std::optional<std::string> text = read_file(identity_file(data));
  if (!text) return std::nullopt;
  return decode_versioned<NodeIdentity>(identity_file(data).string(), *text);
}

void write_identity(const DataDirectory& data, const NodeIdentity& identity) {
  make_folder(data.cluster());
  replace_file(identity_file(data), to_text(identity));
}

void require_no_membership(const DataDirectory& data) {
  if (const std::optional<NodeIdentity> own = read_identity(data); own && own->has_joined) {
    if (exists(HostMirror::folder_in(data))) {
      throw wrong_settings(data.root().string() +
                           " is uploaded to a bucket; give --object-store, or remove " +
                           data.cluster().string() + " to end that for good");
    }
    throw wrong_settings(data.root().string() + " belongs to the node " + own->name +
                         " of a cluster; give --etcd, or " + way_out_of_cluster(data));
  }
}

Task<void> once_available(Clock& clock, std::function<Task<void>()> attempt) {
  std::string told;
  for (;; co_await clock.sleep(availability_retry_delay)) {
    const std::optional<Error> error = co_await error_from(attempt());
    if (!error) co_return;
    if (error->code != Errc::service_unavailable) throw Failure(*error);
    if (std::exchange(told, error->message) != error->message) spdlog::warn("waiting: {}", told);
  }
}

Task<void> agree_on_identity(Runtime runtime, Coordinator& coordinator, DataDirectory data,
                             std::string node_name, RandomSource random) {
  std::optional<NodeIdentity> own;
  ClusterRecord proposal{.id = to_hex(random(identity_bytes))};
  co_await blocking(runtime.pool, [&] {
    own = read_identity(data);
    proposal.key = to_hex(data.read_key());
  });

  Step step{.reads = {{key::cluster_record}}};
  if (!own) {
    step.guards = {{key::cluster_record}};
    step.changes = {{key::cluster_record, to_text(proposal)}, format_mark(proposal.version)};
  }
  std::optional<Entry> stored;
  co_await once_available(runtime.clock, [&]() -> Task<void> {
    stored = only_entry((co_await coordinator.take(step)).found[0]);
  });
  if (own) co_return require_same_node(data, *own, node_name, stored);

  const auto cluster_record = decode_record<ClusterRecord>(stored.value());
  const NodeIdentity identity{
      .cluster = cluster_record.id, .name = node_name, .disk = to_hex(random(identity_bytes))};
  co_await blocking(runtime.pool, [&] {
    require_no_backup_of(cluster_record.id, data);
    take_cluster_key(data, from_hex(cluster_record.key).value());
    write_identity(data, identity);
  });
}

}  // namespace airlock::cluster
