#include "actors/template_requests.hpp"

#include "actors/builds/template_rules.hpp"
#include "images/template_catalog.hpp"

namespace airlock {
namespace {

void apply_changes(const TemplateChanges& changes, TemplateRecord& record) {
  if (changes.description) record.description = changes.description;
  if (changes.network) record.network = changes.network;
  if (changes.snapshot_policy) record.snapshot_policy = *changes.snapshot_policy;
}

const std::string& release_tagged(const TemplateRecord& record, const std::string& tag) {
  if (const auto found = record.tags.find(tag); found != record.tags.end()) return found->second;
  throw Failure(Errc::not_found, "there is no release '" + record.name + ':' + tag + "'");
}

}  // namespace

TemplateCatalog& TemplateRequests::catalog() const {
  return require_catalog(context_.services.templates);
}

Task<void> TemplateRequests::recover() {
  if (context_.services.templates.catalog() == nullptr) co_return;
  co_await builds_.recover();
  spawn(context_.services.runtime.io, catalog().keep_tidy());
}

bool TemplateRequests::is_usable(const std::string& name) const { return catalog().has({name}); }

const std::map<std::string, TemplateRecord>& TemplateRequests::records() const {
  return catalog().records();
}

const TemplateRecord& TemplateRequests::record(const std::string& name) const {
  return catalog().record(name);
}

Task<void> TemplateRequests::create(std::string name, TemplateChanges settings) {
  require_template_name(name);
  TemplateRecord record{.name = name, .created_at = context_.services.runtime.clock.now()};
  apply_changes(settings, record);
  co_await catalog().add(std::move(record));
}

Task<void> TemplateRequests::update(std::string name, TemplateChanges changes) {
  if (changes.snapshot_policy) context_.sandboxes.require_in_range(changes.snapshot_policy->size);
  co_await catalog().change(name, [&](TemplateRecord& record) { apply_changes(changes, record); });
}

Task<void> TemplateRequests::remove(std::string name) { return catalog().remove(std::move(name)); }

Task<std::string> TemplateRequests::upload(std::function<Task<std::string>()> source) {
  return catalog().blobs().receive(std::move(source));
}

std::string TemplateRequests::owner_of(const std::string& release) const {
  for (const auto& [name, record] : records()) {
    if (std::ranges::count(record.releases, release, &ReleaseRecord::id) != 0) return name;
  }
  throw Failure(Errc::not_found, "there is no release " + release);
}

Task<std::string> TemplateRequests::move_tag(std::string release, std::string tag,
                                             std::optional<std::string> expected) {
  require_tag(tag);
  const std::string name = owner_of(release);
  co_await catalog().change(name, [&](TemplateRecord& record) {
    std::ignore = owner_of(release);  // It may have been deleted meanwhile.
    if (expected && record.tags[tag] != *expected) {
      throw Failure(Errc::conflict, "the tag " + tag + " is not on the expected release");
    }
    record.tags[tag] = release;
  });
  co_return name;
}

Task<std::string> TemplateRequests::copy_tag(std::string name, std::string source,
                                             std::vector<std::string> tags) {
  for (const std::string& tag : tags) require_tag(tag);
  std::string digest;
  co_await catalog().change(name, [&](TemplateRecord& record) {
    const std::string release = release_tagged(record, source);
    for (const std::string& tag : tags) record.tags[tag] = release;
    digest = std::ranges::find(record.releases, release, &ReleaseRecord::id)->digest;
  });
  co_return digest;
}

Task<void> TemplateRequests::remove_release(std::string release) {
  co_await catalog().change(owner_of(release), [&](TemplateRecord& record) {
    if (const auto tags = record.tags_of({.id = release}); !tags.empty()) {
      throw Failure(Errc::conflict,
                    "the release has the tag " + tags.front() + "; move or remove that first");
    }
    std::erase_if(record.releases, [&](const ReleaseRecord& each) { return each.id == release; });
  });
}

Task<void> TemplateRequests::remove_tags(std::string name, std::vector<std::string> tags) {
  co_await catalog().change(name, [&](TemplateRecord& record) {
    for (const std::string& tag : tags) std::ignore = release_tagged(record, tag);
    for (const std::string& tag : tags) record.tags.erase(tag);
  });
}

}  // namespace airlock
