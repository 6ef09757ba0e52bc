#pragma once

#include "events/sandbox.hpp"

namespace airlock {

using Labels = std::map<std::string, std::string>;

/// A sandbox's labels are its metadata, with numbers and booleans as text.
Labels labels_in(const Json& metadata);
inline Labels labels_of(const Sandbox& sandbox) { return labels_in(sandbox.spec.metadata); }

/// Without its tag or digest.
std::string template_name_of(const Sandbox& sandbox);

/// The sandboxes that have all of these. An index serves each.
struct SandboxSelection {
  Labels labels;
  std::vector<SandboxPhase> states;  ///< Any one of them, as clients know it.
  std::optional<std::string> template_name;
  std::optional<std::string> parent;
  std::optional<std::string> volume;  ///< The id of one that it mounts.

  [[nodiscard]] bool has(const Sandbox& sandbox) const;
  bool operator==(const SandboxSelection&) const = default;
};
BOOST_DESCRIBE_STRUCT(SandboxSelection, (), (labels, states, template_name, parent, volume))

}  // namespace airlock
