#pragma once

#include "base/json_text.hpp"
#include "events/sandbox.hpp"
#include "http/field.hpp"

/// SPACE's ways of writing an idle policy.
namespace airlock::http::native {

/// From a create's `auto_lifecycle`, or its `idle_timeout` and `idle_action`.
std::optional<IdlePolicy> read_initial_policy(const Field& body);

/// From an update's `auto_lifecycle`.
std::optional<IdlePolicy> read_policy_change(const Field& field);

Duration read_whole_seconds(const Field& field);

/// A policy's canonical form, for idempotency keys. It must not change, or upgrades break keys.
Json meaning_of(const IdlePolicy& policy);

/// Adds a sandbox's `expires_at`, `idle_timeout` and `idle_action`.
void add_idle_fields(JsonObject& described, const Sandbox& sandbox);

/// Both are in the form of `auto_lifecycle`.
IdlePolicy read_idle_policy(const Field& field);
Json describe_idle_policy(const IdlePolicy& policy);

/// In milliseconds.
std::optional<std::int64_t> read_lifetime(const Field& field);

}  // namespace airlock::http::native
