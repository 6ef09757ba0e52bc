#pragma once

#include "events/access.hpp"
#include "images/build/build_plan.hpp"
#include "images/catalog/layer_store.hpp"

/// What is stored about a template. Field and value names are stored formats.
namespace airlock {

/// What a build gives.
struct TemplateImage {
  LayerStack layers;
  std::optional<Layer> config_layer;  ///< On top of those. It tells the agent of `config`.
  ImageConfig config;
  MachineSize size{.vcpu = 1, .memory_mib = 512, .disk_mib = 20 * 1024};

  [[nodiscard]] LayerStack all_layers() const {
    LayerStack all = layers;
    if (config_layer) all.push_back(*config_layer);
    return all;
  }
};
BOOST_DESCRIBE_STRUCT(TemplateImage, (), (layers, config_layer, config, size))

struct ReleaseRecord {
  std::string id;
  std::string digest;
  TemplateImage image;
  Instant created_at;
};
BOOST_DESCRIBE_STRUCT(ReleaseRecord, (), (id, digest, image, created_at))

BOOST_DEFINE_ENUM_CLASS(BuildState, pending, running, succeeded, failed)

/// A build's stages are these two, and between them the numbers of its steps, from 1.
inline constexpr const char* first_build_stage = "base";
inline constexpr const char* last_build_stage = "finalize";

struct BuildRecord {
  std::string id;
  BuildState state = BuildState::pending;
  std::optional<std::string> digest;
  std::optional<std::string> error;
  Instant created_at;
  RequestedSize size;
  std::optional<Instant> ended_at;
  std::string failed_stage;  ///< Empty if none is to blame.
  std::string node;          ///< Runs it, and has its log. Empty on a single host.

  [[nodiscard]] bool ended() const { return digest || error; }
  void fail(std::string message) {
    state = BuildState::failed;
    error = std::move(message);
  }
};
BOOST_DESCRIBE_STRUCT(BuildRecord, (),
                      (id, state, digest, error, created_at, size, ended_at, failed_stage, node))

/// Which base snapshot a build makes before it publishes. Others are made on first use.
struct SnapshotPolicy {
  bool ensured = true;
  RequestedSize size;
};
BOOST_DESCRIBE_STRUCT(SnapshotPolicy, (), (ensured, size))

/// A name means something only within its tenant.
struct TemplateKey {
  std::string tenant;
  std::string name;
  auto operator<=>(const TemplateKey&) const = default;
};

struct TemplateRecord {
  int version = 2;  ///< A server that knows only 1 would show it to every tenant.
  std::string tenant = default_tenant;  ///< Version 1 has none.
  std::string name;
  std::optional<std::string> description;
  std::optional<NetworkPolicy> network;
  SnapshotPolicy snapshot_policy;
  std::vector<ReleaseRecord> releases;      ///< Oldest first, as are the builds.
  std::map<std::string, std::string> tags;  ///< To the ids of releases.
  std::vector<BuildRecord> builds;
  Instant created_at;

  [[nodiscard]] TemplateKey key() const { return {tenant, name}; }

  [[nodiscard]] std::vector<std::string> tags_of(const ReleaseRecord& release) const {
    std::vector<std::string> found;
    for (const auto& [tag, id] : tags) {
      if (id == release.id) found.push_back(tag);
    }
    return found;
  }
};
BOOST_DESCRIBE_STRUCT(TemplateRecord, (),
                      (version, tenant, name, description, network, snapshot_policy, releases, tags,
                       builds, created_at))

}  // namespace airlock
