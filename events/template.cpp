#include "events/template.hpp"

namespace airlock {
namespace {

void apply(TemplateRecord& record, const TemplateCreated& created) {
  record = {.id = record.id,
            .tenant = created.tenant,
            .name = created.name,
            .created_at = created.created_at};
}

void apply(TemplateRecord& record, const TemplateConfigured& configured) {
  record.description = configured.description;
  record.network = configured.network;
  record.snapshot_policy = configured.snapshot_policy;
}

void apply(TemplateRecord& record, const BuildChanged& changed) {
  const auto known = std::ranges::find(record.builds, changed.build.id, &BuildRecord::id);
  (known == record.builds.end() ? record.builds.emplace_back() : *known) = changed.build;
}

void apply(TemplateRecord& record, const BuildForgotten& forgotten) {
  std::erase_if(record.builds, [&](const BuildRecord& one) { return one.id == forgotten.build; });
}

void apply(TemplateRecord& record, const ReleaseAdded& added) {
  if (std::ranges::count(record.releases, added.release, &ReleaseRecord::id) > 0) return;
  record.releases.push_back(
      {added.release,
       added.digest,
       {.layers = added.layers, .config_layer = added.config_layer, .size = added.size},
       added.created_at});
}

void apply(TemplateRecord& record, const ReleaseRemoved& removed) {
  std::erase_if(record.releases,
                [&](const ReleaseRecord& one) { return one.id == removed.release; });
}

void apply(TemplateRecord& record, const TagMoved& moved) {
  record.tags[moved.tag] = moved.release;
}

void apply(TemplateRecord& record, const TagRemoved& removed) { record.tags.erase(removed.tag); }

void apply(TemplateRecord& record, const TemplateDeleted& /*deleted*/) {
  record = record.deleted();
}

}  // namespace

std::vector<std::string> TemplateRecord::tags_of(const ReleaseRecord& release) const {
  std::vector<std::string> found;
  for (const auto& [tag, tagged] : tags) {
    if (tagged == release.id) found.push_back(tag);
  }
  return found;
}

void evolve(TemplateRecord& record, const TemplateRecord::Fact& fact, Instant at) {
  std::visit([&](const auto& alternative) { apply(record, alternative); }, fact);
  record.changed_at = at;
}

}  // namespace airlock
