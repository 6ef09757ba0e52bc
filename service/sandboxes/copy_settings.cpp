#include "service/sandboxes/copy_settings.hpp"

#include <fmt/core.h>

#include "service/internals.hpp"
#include "service/sandboxes/network_checks.hpp"

namespace airlock {
namespace {

struct MapSize {
  std::size_t entries = 0;
  std::size_t bytes = 0;
};

// As much as one request may give, so that a line of copies cannot gather more.
constexpr MapSize inherited_labels_max{64, 16384};
constexpr MapSize inherited_variables_max{256, 65536};

MapSize size_of_map(const Labels& map) {
  MapSize size{map.size()};
  for (const auto& [key, value] : map) size.bytes += key.size() + value.size();
  return size;
}

/// E2B's API allows more, which a copy may keep.
void require_small(const char* field, const Labels& inherited, Labels own, MapSize most) {
  const MapSize before = size_of_map(inherited);
  own.insert(inherited.begin(), inherited.end());
  const MapSize after = size_of_map(own);
  if (after.entries <= std::max(before.entries, most.entries) &&
      after.bytes <= std::max(before.bytes, most.bytes))
    return;
  throw Failure(Errc::invalid_request,
                fmt::format("{} may have at most {} entries and {} bytes, with what is inherited",
                            field, most.entries, most.bytes),
                {{"field", field}});
}

}  // namespace

OperationQueued plan_fork(const Services& services, const std::string& parent,
                          const OperationRequest& asked) {
  constexpr int children_max = SandboxRequests::fork_children_max;
  if (asked.children < 1 || asked.children > children_max) {
    throw Failure(Errc::invalid_request, fmt::format("count must be from 1 to {}", children_max),
                  {{"field", "count"}});
  }
  if (!asked.child_settings.empty() || !asked.child_variables.empty() || asked.children_hard_ms)
    require_upgraded_nodes(services, "the settings of a fork's children");
  OperationQueued fork{.operation = services.new_id_within(parent, id_prefix::operation),
                       .kind = OperationKind::fork_sandbox,
                       .children_timeout_ms = asked.children_timeout_ms,
                       .deletes_failed_children = asked.deletes_failed_children,
                       .step = asked.step,
                       .disk_only = asked.disk_only,
                       .children_take_steps = asked.children_take_steps,
                       .child_settings = asked.child_settings,
                       .children_hard_ms = asked.children_hard_ms,
                       .sets_variables = !asked.child_variables.empty(),
                       .children_only_read_volumes = asked.children_only_read_volumes};
  while (std::ssize(fork.children) < asked.children)
    fork.children.push_back(services.new_id(id_prefix::sandbox));
  return fork;
}

Task<void> require_fitting_children(const Services& services, Sandbox parent,
                                    const OperationRequest& asked) {
  const Labels labels = labels_of(parent);
  for (const ChildSettings& child : asked.child_settings)
    require_small("metadata", labels, labels_in(child.metadata), inherited_labels_max);
  Environment inherited;
  if (!asked.child_variables.empty() && !parent.spec.env_names.empty())
    inherited =
        co_await services.on_pool([&] { return services.secrets.get(parent.id, parent.id); });
  for (const Environment& variables : asked.child_variables) {
    for (const AttachedSecret& secret : parent.spec.secrets) {
      if (!variables.contains(secret.variable)) continue;
      throw Failure(Errc::invalid_request, "the variable " + secret.variable + " holds a secret",
                    {{"field", "env"}});
    }
    require_small("env", inherited, variables, inherited_variables_max);
  }
}

Task<void> keep_settings_of(const Services& services, Snapshot source, const CreateOptions& options,
                            SandboxSpec& spec) {
  // As in a rewind, a step leaves both as they are now.
  if (source.step && (options.keeps_metadata || options.keeps_network)) {
    const auto owner = co_await services.read<Sandbox>(source.sandbox);
    source.metadata = owner.spec.metadata;
    source.network = owner.spec.network;
  }
  if (options.keeps_metadata) {
    require_small("metadata", labels_in(source.metadata), labels_in(spec.metadata),
                  inherited_labels_max);
    source.metadata.update(spec.metadata);
    spec.metadata = source.metadata;
  }
  if (!options.keeps_network) co_return;
  if (source.network && source.network->private_part) {
    throw Failure(
        Errc::failed_precondition,
        "the snapshot's network policy had header rules or a proxy, which a snapshot does "
        "not store; give the policy again");
  }
  spec.network = source.network;
}

}  // namespace airlock
