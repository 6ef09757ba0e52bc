#pragma once

#include "events/template.hpp"
#include "service/request_context.hpp"

/// E2B's API takes a snapshot's name wherever it takes a template's, so a tenant's templates and
/// snapshots share their names. Whoever takes a name looks for a clash again afterwards, and gives
/// the name up if there is one. So of two at the same moment, at least one is refused.
namespace airlock {

/// Whether the name is taken by a stock template or a tenant's, even one with no release.
bool is_template_name(const RequestContext& context, const TemplateKey& key);

/// Throws `conflict` if a snapshot has this name, with any tag.
Task<void> require_no_snapshot_named(const RequestContext& context, TemplateKey key);

/// Throws `conflict` if a template or a snapshot has the name.
Task<void> add_template(const RequestContext& context, Cause cause, TemplateRecord record);

}  // namespace airlock
