#pragma once

#include <map>

#include "events/access.hpp"
#include "events/sandbox_spec.hpp"

namespace airlock {

/// A template that a tenant builds, with its releases, tags and builds. Its events are in its
/// tenant's chain. That is never erased, so they leave out what may hold a secret: the
/// description, a release's ImageConfig, and the text of a build's error.

inline constexpr std::string_view template_stream_prefix = "tpl_";
inline constexpr std::string_view build_id_prefix = "build_";

using Variables = std::map<std::string, std::string>;

/// A shell command that runs from before a template's snapshot is taken.
struct TemplateService {
  std::string command;
  std::string ready_command;  ///< Tried until it succeeds. Empty: the service is ready at once.
  std::string user;           ///< Empty: the template's.
  int ready_timeout_seconds = 60;
  std::string shell = "/bin/sh";  ///< Runs both commands.
};
BOOST_DESCRIBE_STRUCT(TemplateService, (),
                      (command, ready_command, user, ready_timeout_seconds, shell))

/// A template's settings, as opposed to its files.
struct ImageConfig {
  Variables env;
  std::string user = "root";
  std::string workdir;
  std::vector<std::string> shell{"/bin/sh", "-c"};
  std::vector<TemplateService> services;
  bool boots_systemd = false;    ///< If the root has it.
  Json docker = Json::object();  ///< The rest of an image's `config`, such as `Entrypoint`.
};
BOOST_DESCRIBE_STRUCT(ImageConfig, (), (env, user, workdir, shell, services, boots_systemd, docker))

struct Layer {
  std::string digest;  ///< Of its file, in hex.
  std::uint64_t bytes = 0;
  bool is_stock = false;  ///< A stock template's root.
  bool operator==(const Layer&) const = default;
};
BOOST_DESCRIBE_STRUCT(Layer, (), (digest, bytes, is_stock))

using LayerStack = std::vector<Layer>;  ///< Lowest first.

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
  bool is_damaged = false;  ///< The file with its image's config cannot be read. Never stored.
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

struct TemplateCreated {
  static constexpr std::string_view type = "template.created";
  std::string name;
  std::string tenant;
  Instant created_at;
};
BOOST_DESCRIBE_STRUCT(TemplateCreated, (), (name, tenant, created_at))

struct TemplateConfigured {
  static constexpr std::string_view type = "template.configured";
  std::string name;
  std::optional<std::string> description_id;
  std::optional<NetworkPolicy> network;
  SnapshotPolicy snapshot_policy;
  std::optional<bool> takes_steps;
  std::optional<IdlePolicy> idle_policy;
  bool is_shared = false;
};
BOOST_DESCRIBE_STRUCT(TemplateConfigured, (),
                      (name, description_id, network, snapshot_policy, takes_steps, idle_policy,
                       is_shared))

struct BuildChanged {
  static constexpr std::string_view type = "template.build_changed";
  std::string name;
  BuildRecord build;  ///< If it has failed, its `error` is an empty string.
};
BOOST_DESCRIBE_STRUCT(BuildChanged, (), (name, build))

struct BuildForgotten {
  static constexpr std::string_view type = "template.build_forgotten";
  std::string name;
  std::string build;
};
BOOST_DESCRIBE_STRUCT(BuildForgotten, (), (name, build))

struct ReleaseAdded {
  static constexpr std::string_view type = "template.release_added";
  std::string name;
  std::string release;
  std::string digest;
  LayerStack layers;
  std::optional<Layer> config_layer;
  MachineSize size;
  Instant created_at;
};
BOOST_DESCRIBE_STRUCT(ReleaseAdded, (),
                      (name, release, digest, layers, config_layer, size, created_at))

struct ReleaseRemoved {
  static constexpr std::string_view type = "template.release_removed";
  std::string name;
  std::string release;
};
BOOST_DESCRIBE_STRUCT(ReleaseRemoved, (), (name, release))

struct TagMoved {
  static constexpr std::string_view type = "template.tag_moved";
  std::string name;
  std::string tag;
  std::string release;
  std::string digest;  ///< Of that release.
};
BOOST_DESCRIBE_STRUCT(TagMoved, (), (name, tag, release, digest))

struct TagRemoved {
  static constexpr std::string_view type = "template.tag_removed";
  std::string name;
  std::string tag;
};
BOOST_DESCRIBE_STRUCT(TagRemoved, (), (name, tag))

struct TemplateDeleted {
  static constexpr std::string_view type = "template.deleted";
  std::string name;
};
BOOST_DESCRIBE_STRUCT(TemplateDeleted, (), (name))

/// A cluster keeps it in etcd too, so its field names are a stored format.
struct TemplateRecord {
  using Fact = std::variant<TemplateCreated, TemplateConfigured, BuildChanged, BuildForgotten,
                            ReleaseAdded, ReleaseRemoved, TagMoved, TagRemoved, TemplateDeleted>;

  std::string id;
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
  std::optional<Instant> changed_at;
  bool is_deleted = false;
  std::optional<bool> takes_steps;        ///< For sandboxes whose create does not say.
  std::optional<IdlePolicy> idle_policy;  ///< Likewise.
  bool is_shared = false;  ///< Every tenant may use it, unless it has its own of that name.

  [[nodiscard]] bool exists() const { return !name.empty() && !is_deleted; }
  [[nodiscard]] TemplateKey key() const { return {tenant, name}; }
  [[nodiscard]] std::vector<std::string> tags_of(const ReleaseRecord& release) const;

  /// What is left of it after its deletion.
  [[nodiscard]] TemplateRecord deleted() const {
    return {.id = id, .tenant = tenant, .name = name, .created_at = created_at, .is_deleted = true};
  }
};
BOOST_DESCRIBE_STRUCT(TemplateRecord, (),
                      (id, version, tenant, name, description, network, snapshot_policy, releases,
                       tags, builds, created_at, changed_at, is_deleted, takes_steps, idle_policy,
                       is_shared))

/// A tenant's name has no dot. A template that is made again goes on in the same stream.
inline std::string stream_of(const TemplateRecord& record) {
  return std::string(template_stream_prefix) + record.tenant + '.' + record.name;
}

/// Stands for the description in events, and so in a state that is folded from them alone.
std::optional<std::string> description_id(const TemplateRecord& record);

void evolve(TemplateRecord& record, const TemplateRecord::Fact& fact, Instant at);

}  // namespace airlock
