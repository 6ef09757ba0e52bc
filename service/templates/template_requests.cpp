#include "service/templates/template_requests.hpp"

#include "images/catalog/template_catalog.hpp"
#include "service/host/pool_requests.hpp"
#include "service/internals.hpp"
#include "service/sandboxes/network_checks.hpp"
#include "service/templates/template_names.hpp"
#include "service/templates/template_rules.hpp"
#include "service/templates/template_store.hpp"

namespace airlock {
namespace {

void apply_changes(const TemplateChanges& changes, TemplateRecord& record) {
  if (changes.description) record.description = changes.description;
  if (changes.network) record.network = changes.network;
  if (changes.snapshot_policy) record.snapshot_policy = *changes.snapshot_policy;
  if (changes.takes_steps) record.takes_steps = *changes.takes_steps;
  if (changes.idle_policy) record.idle_policy = *changes.idle_policy;
  if (changes.is_shared) record.is_shared = *changes.is_shared;
}

void require_name_unshared(const TemplateCatalog& catalog, const TemplateRecord& record) {
  const TemplateRecord* shared = catalog.shared_as(record.name);
  if (!record.is_shared || shared == nullptr || shared->tenant == record.tenant) return;
  throw Failure(Errc::conflict,
                "the tenant " + shared->tenant + " has a shared template of this name");
}

const std::string& release_tagged(const TemplateRecord& record, const std::string& tag) {
  if (const auto found = record.tags.find(tag); found != record.tags.end()) return found->second;
  throw Failure(Errc::not_found, "there is no release '" + record.name + ':' + tag + "'");
}

}  // namespace

TemplateCatalog& TemplateRequests::catalog() const {
  return require_catalog(context_.services.templates);
}

std::vector<Release> TemplateRequests::releases(const Caller& caller) const {
  return context_.services.templates.releases(caller.tenant);
}

Task<void> TemplateRequests::recover() {
  if (context_.services.templates.catalog() == nullptr) co_return;
  co_await builds_.recover();
  spawn(context_.services.runtime.io, catalog().collect_garbage());
}

bool TemplateRequests::is_usable(const TemplateKey& key) const {
  return catalog().has({.name = key.name, .tenant = key.tenant});
}

bool TemplateRequests::has_name(const TemplateKey& key) const {
  return is_template_name(context_, key);
}

Task<void> TemplateRequests::require_name_usable(TemplateKey key) const {
  if (!has_name(key)) co_await require_no_snapshot_named(context_, std::move(key));
}

std::vector<const TemplateRecord*> TemplateRequests::records(const Caller& caller) const {
  return catalog().records_of(caller.tenant);
}

const TemplateRecord& TemplateRequests::record(const TemplateKey& key) const {
  return catalog().record(key);
}

Task<void> TemplateRequests::create(Cause cause, TemplateKey key, TemplateChanges settings) {
  require_template_name(key.name);
  if (settings.network) require_grantable(context_.services, key.tenant, {*settings.network});
  TemplateRecord record{
      .tenant = key.tenant, .name = key.name, .created_at = context_.services.runtime.clock.now()};
  apply_changes(settings, record);
  require_name_unshared(catalog(), record);
  co_await add_template(context_, std::move(cause), std::move(record));
}

Task<void> TemplateRequests::update(Cause cause, TemplateKey key, TemplateChanges changes) {
  if (changes.snapshot_policy) context_.sandboxes.require_in_range(changes.snapshot_policy->size);
  if (changes.network) require_grantable(context_.services, key.tenant, {*changes.network});
  co_await context_.template_store.change(std::move(cause), key, [&](TemplateRecord& record) {
    apply_changes(changes, record);
    require_name_unshared(catalog(), record);
  });
}

Task<void> TemplateRequests::remove(Cause cause, TemplateKey key) {
  pools_.require_template_unused(key);
  co_await context_.template_store.remove(cause, key);
  co_await pools_.remove_all_of(std::move(cause), std::move(key));
}

Task<std::string> TemplateRequests::upload(const Caller& caller,
                                           std::function<Task<std::string>()> source) {
  const std::string tenant = caller.tenant;
  co_await context_.services.require_disk_share(tenant, DiskClaim::store);
  co_return co_await catalog().blobs(tenant).receive(std::move(source));
}

TemplateKey TemplateRequests::owner_of(const Caller& caller, const std::string& release) const {
  for (const TemplateRecord* record : records(caller)) {
    if (std::ranges::count(record->releases, release, &ReleaseRecord::id) != 0)
      return record->key();
  }
  throw Failure(Errc::not_found, "there is no release " + release);
}

Task<TemplateKey> TemplateRequests::move_tag(Caller caller, std::string release, std::string tag,
                                             std::optional<std::string> expected) {
  require_tag(tag);
  const TemplateKey key = owner_of(caller, release);
  co_await context_.template_store.change(caller.cause, key, [&](TemplateRecord& record) {
    std::ignore = owner_of(caller, release);  // It may have been deleted meanwhile.
    if (expected && record.tags[tag] != *expected) {
      throw Failure(Errc::conflict, "the tag " + tag + " is not on the expected release");
    }
    record.tags[tag] = release;
  });
  co_return key;
}

Task<std::string> TemplateRequests::copy_tag(Cause cause, TemplateKey key, std::string source,
                                             std::vector<std::string> tags) {
  for (const std::string& tag : tags) require_tag(tag);
  std::string digest;
  co_await context_.template_store.change(std::move(cause), key, [&](TemplateRecord& record) {
    const std::string release = release_tagged(record, source);
    for (const std::string& tag : tags) record.tags[tag] = release;
    digest = std::ranges::find(record.releases, release, &ReleaseRecord::id)->digest;
  });
  co_return digest;
}

Task<void> TemplateRequests::remove_release(Caller caller, std::string release) {
  const TemplateKey key = owner_of(caller, release);
  co_await context_.template_store.change(caller.cause, key, [&](TemplateRecord& record) {
    if (const auto tags = record.tags_of({.id = release}); !tags.empty()) {
      throw Failure(Errc::conflict,
                    "the release has the tag " + tags.front() + "; move or remove that first");
    }
    pools_.require_release_unused(release);
    std::erase_if(record.releases, [&](const ReleaseRecord& each) { return each.id == release; });
  });
}

Task<void> TemplateRequests::remove_tags(Cause cause, TemplateKey key,
                                         std::vector<std::string> tags) {
  co_await context_.template_store.change(std::move(cause), key, [&](TemplateRecord& record) {
    for (const std::string& tag : tags) std::ignore = release_tagged(record, tag);
    for (const std::string& tag : tags) record.tags.erase(tag);
  });
}

}  // namespace airlock
