#include "service/templates/template_names.hpp"

#include "service/internals.hpp"
#include "service/templates/template_store.hpp"

namespace airlock {
namespace {

constexpr std::size_t snapshots_per_search = 1000;

}  // namespace

bool is_template_name(const RequestContext& context, const TemplateKey& key) {
  const TemplateCatalog* catalog = context.services.templates.catalog();
  return is_reserved_name(key.name) || (catalog != nullptr && catalog->records().contains(key));
}

Task<void> require_no_snapshot_named(const RequestContext& context, TemplateKey key) {
  const Caller caller{key.tenant};
  // One node that is down must not stop every tenant's builds.
  for (std::optional<std::string> after = ""; after;) {
    const Page<Snapshot> page =
        co_await context.snapshots.list(caller, std::nullopt, {snapshots_per_search, *after, true});
    for (const Snapshot& snapshot : page.items) {
      if (!snapshot.name || !snapshot.name->starts_with(key.name + ':')) continue;
      throw Failure(Errc::conflict,
                    "a snapshot has this name (" + snapshot.id + "); give the template another",
                    {{"reason", "snapshot_has_name"}});
    }
    after = page.next;
  }
}

Task<void> add_template(const RequestContext& context, Cause cause, TemplateRecord record) {
  const TemplateKey key = record.key();
  if (!is_template_name(context, key)) co_await require_no_snapshot_named(context, key);
  co_await context.template_store.add(cause, std::move(record));
  if (const auto clash = co_await error_from(require_no_snapshot_named(context, key))) {
    co_await context.template_store.remove(cause, key);
    throw Failure(*clash);
  }
}

}  // namespace airlock
