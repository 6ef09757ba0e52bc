#include "cluster/membership/format.hpp"

#include <spdlog/spdlog.h>

#include "cluster/records.hpp"

namespace airlock::cluster {

Change format_mark(int format) {
  return {std::string(format_mark_key), to_text({{"version", format}})};
}

int format_in_mark(const Entry& mark) {
  const int format = Json::parse(mark.value).at("version");
  require_known_version("the cluster", format, cluster_format::newest);
  return format;
}

Task<bool> raise_format(Coordinator& coordinator) {
  const Outcome seen =
      co_await coordinator.take({.reads = {{key::cluster_record}, {key::nodes, true}}});
  const Entry& stored = seen.found[0].at(0);
  auto cluster_record = decode_record<ClusterRecord>(stored);
  int common = cluster_format::newest;
  for (const Entry& entry : seen.found[1]) {
    if (entry.key == format_mark_key) continue;
    const auto node = decode_record<NodeRecord>(entry);
    if (!node.is_lost) common = std::min(common, node.max_format);
  }
  if (common <= cluster_record.version) co_return false;

  cluster_record.version = common;
  const Guard none_has_joined{
      .key = key::nodes, .revision = seen.revision, .is_prefix = true, .or_earlier = true};
  const Outcome outcome = co_await coordinator.take(
      {.guards = {{stored.key, stored.revision}, none_has_joined},
       .changes = {{stored.key, to_text(cluster_record)}, format_mark(common)}});
  if (outcome.held) spdlog::info("every node has upgraded, and the cluster's format is {}", common);
  co_return outcome.held;
}

}  // namespace airlock::cluster
