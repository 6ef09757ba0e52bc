#include "actors/rules/shared_rules.hpp"

namespace airlock {
namespace {

using TemplateFacts = std::vector<TemplateRecord::Fact>;

template <class State>
EntityChanges<State> one_change(std::vector<typename State::Fact> facts, const State& after,
                                const Cause& cause) {
  if (facts.empty()) return {};
  return {{cause, after.changed_at, std::move(facts)}};
}

template <class Item>
const Item* item_with_id(const std::vector<Item>& items, const std::string& id) {
  const auto found = std::ranges::find(items, id, &Item::id);
  return found == items.end() ? nullptr : &*found;
}

TemplateConfigured configuration_of(const TemplateRecord& record) {
  return {record.name,        description_id(record), record.network,  record.snapshot_policy,
          record.takes_steps, record.idle_policy,     record.is_shared};
}

BuildRecord without_error_text(BuildRecord build) {
  if (build.error) build.error = "";
  return build;
}

// In this order, no tag ever names a release that is not there.
void add_release_facts(TemplateFacts& facts, const TemplateRecord& before,
                       const TemplateRecord& after) {
  for (const ReleaseRecord& release : after.releases) {
    if (item_with_id(before.releases, release.id) != nullptr) continue;
    const TemplateImage& image = release.image;
    facts.emplace_back(ReleaseAdded{after.name, release.id, release.digest, image.layers,
                                    image.config_layer, image.size, release.created_at});
  }
  for (const auto& [tag, release] : after.tags) {
    if (before.tags.contains(tag) && before.tags.at(tag) == release) continue;
    const ReleaseRecord* tagged = item_with_id(after.releases, release);
    facts.emplace_back(TagMoved{after.name, tag, release, tagged != nullptr ? tagged->digest : ""});
  }
  for (const auto& [tag, release] : before.tags) {
    if (!after.tags.contains(tag)) facts.emplace_back(TagRemoved{after.name, tag});
  }
  for (const ReleaseRecord& release : before.releases) {
    if (item_with_id(after.releases, release.id) == nullptr)
      facts.emplace_back(ReleaseRemoved{after.name, release.id});
  }
}

void add_build_facts(TemplateFacts& facts, const TemplateRecord& before,
                     const TemplateRecord& after) {
  for (const BuildRecord& build : before.builds) {
    if (item_with_id(after.builds, build.id) == nullptr)
      facts.emplace_back(BuildForgotten{after.name, build.id});
  }
  for (const BuildRecord& build : after.builds) {
    const BuildRecord* known = item_with_id(before.builds, build.id);
    const BuildRecord logged = without_error_text(build);
    if (known == nullptr || Json(without_error_text(*known)) != Json(logged))
      facts.emplace_back(BuildChanged{after.name, logged});
  }
}

}  // namespace

EntityChanges<Tenant> changes_between(const Tenant& before, const Tenant& after,
                                      const Cause& cause) {
  std::vector<Tenant::Fact> facts;
  if (!before.exists() && after.name != default_tenant)
    facts.emplace_back(TenantCreated{after.name});
  const std::size_t earlier_facts = facts.size();
  for (const Webhook& webhook : before.webhooks) {
    if (!after.has_webhook(webhook.id)) facts.emplace_back(WebhookRemoved{after.name, webhook.id});
  }
  for (const Webhook& webhook : after.webhooks) {
    if (!before.has_webhook(webhook.id)) facts.emplace_back(WebhookAdded{after.name, webhook});
  }
  for (const Volume& volume : before.volumes) {
    if (after.volume(volume.id) == nullptr)
      facts.emplace_back(VolumeRemoved{after.name, volume.id});
  }
  for (const Volume& volume : after.volumes) {
    if (before.volume(volume.id) == nullptr) facts.emplace_back(VolumeAdded{after.name, volume});
  }
  // Setting the same limits again is recorded too, since it replaces a damaged file of 0.1.0's.
  const bool is_set_again = after.changed_at > before.changed_at && facts.size() == earlier_facts;
  if (is_set_again || Json(after.limits) != Json(before.limits))
    facts.emplace_back(TenantLimitsSet{after.name, after.limits});
  if (after.takes_steps != before.takes_steps || after.records_input != before.records_input)
    facts.emplace_back(TenantDefaultsSet{after.name, after.takes_steps, after.records_input});
  return one_change(std::move(facts), after, cause);
}

EntityChanges<TemplateRecord> changes_between(const TemplateRecord& before,
                                              const TemplateRecord& after, const Cause& cause) {
  TemplateFacts facts;
  const bool goes_on = before.exists() && after.exists() && before.created_at == after.created_at;
  if (before.exists() && !goes_on) facts.emplace_back(TemplateDeleted{before.name});
  if (after.exists()) {
    if (!goes_on) facts.emplace_back(TemplateCreated{after.name, after.tenant, after.created_at});
    const TemplateRecord start = goes_on ? before : TemplateRecord{.name = after.name};
    if (Json(configuration_of(start)) != Json(configuration_of(after)))
      facts.emplace_back(configuration_of(after));
    add_release_facts(facts, start, after);
    add_build_facts(facts, start, after);
  }
  return one_change(std::move(facts), after, cause);
}

EntityChanges<PoolSetting> changes_between(const PoolSetting& before, const PoolSetting& after,
                                           const Cause& cause) {
  const PoolSet was{before.pool, before.policy, before.created_at};
  const PoolSet is{after.pool, after.policy, after.created_at};
  std::vector<PoolSetting::Fact> facts;
  if (after.exists() && (!before.exists() || Json(was) != Json(is))) facts.emplace_back(is);
  if (before.exists() && !after.exists()) facts.emplace_back(PoolDeleted{before.template_name()});
  return one_change(std::move(facts), after, cause);
}

EntityChanges<Secret> changes_between(const Secret& before, const Secret& after,
                                      const Cause& cause) {
  std::vector<Secret::Fact> facts;
  const bool goes_on = before.exists() && before.public_id == after.public_id;
  if (before.exists() && !goes_on) facts.emplace_back(SecretDeleted{before.name});
  const Secret start = goes_on ? before : Secret{};
  if (after.current.id != start.current.id) {
    facts.emplace_back(SecretSet{after.tenant, after.name, after.public_id, after.is_randomized,
                                 after.created_at, after.current});
  }
  for (const CredentialReference& reference : start.references) {
    if (item_with_id(after.references, reference.id) == nullptr)
      facts.emplace_back(SecretReferenceRemoved{after.name, reference.id});
  }
  for (const CredentialReference& reference : after.references) {
    if (item_with_id(start.references, reference.id) == nullptr)
      facts.emplace_back(SecretReferenceAdded{after.name, reference});
  }
  return one_change(std::move(facts), after, cause);
}

EntityChanges<ApiToken> changes_between(const ApiToken& before, const ApiToken& after,
                                        const Cause& /*cause*/) {
  const std::string principal = after.principal();
  EntityChanges<ApiToken> changes;
  if (!before.exists()) {
    changes.push_back({{after.created_by, after.revoked_at ? "" : after.request_id},
                       after.created_at,
                       {TokenCreated{principal, after.tenant, after.role, after.kind, after.name,
                                     after.sha256, after.expires_at}}});
  }
  if (after.descendants_revoked_at && !before.descendants_revoked_at) {
    changes.push_back({{after.descendants_revoked_by.value_or(""), after.request_id},
                       after.descendants_revoked_at,
                       {DescendantsRevoked{principal}}});
  }
  if (after.revoked_at && !before.revoked_at) {
    changes.push_back({{after.revoked_by.value_or(""), after.request_id},
                       after.revoked_at,
                       {TokenRevoked{principal}}});
  }
  return changes;
}

}  // namespace airlock
