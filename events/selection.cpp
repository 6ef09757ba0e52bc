#include "events/selection.hpp"

namespace airlock {

Labels labels_in(const Json& metadata) {
  Labels labels;
  for (const auto& [key, value] : metadata.items()) {
    labels.emplace(key, value.is_string() ? value.get<std::string>() : to_text(value));
  }
  return labels;
}

std::string template_name_of(const Sandbox& sandbox) {
  const std::string& reference = sandbox.spec.template_reference;
  return reference.substr(0, reference.find_first_of(":@"));
}

bool SandboxSelection::has(const Sandbox& sandbox) const {
  return (labels.empty() || std::ranges::includes(labels_of(sandbox), labels)) &&
         (states.empty() || std::ranges::count(states, public_phase(sandbox)) != 0) &&
         (!template_name || template_name == template_name_of(sandbox)) &&
         (!parent || (sandbox.ancestry && sandbox.ancestry->parent == parent)) &&
         (!volume || std::ranges::count(sandbox.spec.volumes, *volume, &VolumeMount::volume) != 0);
}

}  // namespace airlock
