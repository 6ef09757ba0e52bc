#include "events/template.hpp"

#include "base/crypto.hpp"

namespace airlock {
namespace {

constexpr std::size_t description_id_digits = 32;

void apply(TemplateRecord& record, const TemplateCreated& created) {
  record = {.id = record.id,
            .tenant = created.tenant,
            .name = created.name,
            .created_at = created.created_at};
}

void apply(TemplateRecord& record, const TemplateConfigured& configured) {
  record.description = configured.description_id;
  record.network = configured.network;
  record.snapshot_policy = configured.snapshot_policy;
  record.takes_steps = configured.takes_steps;
  record.idle_policy = configured.idle_policy;
  record.is_shared = configured.is_shared;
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

std::optional<std::string> description_id(const TemplateRecord& record) {
  if (!record.description) return std::nullopt;
  const std::string prefix = stream_of(record) + ".description_";
  const std::string& text = *record.description;
  const bool is_id = text.starts_with(prefix) &&
                     text.size() == prefix.size() + description_id_digits &&
                     from_hex(text.substr(prefix.size()));
  return is_id ? text : prefix + to_hex(sha256(prefix + text)).substr(0, description_id_digits);
}

void evolve(TemplateRecord& record, const TemplateRecord::Fact& fact, Instant at) {
  std::visit([&](const auto& alternative) { apply(record, alternative); }, fact);
  record.changed_at = at;
}

}  // namespace airlock
