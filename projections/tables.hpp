#pragma once

#include <string>

#include "events/log/key_value.hpp"
#include "events/sandbox.hpp"

/// The keys of the projections, which share the log's store.
namespace airlock::table {

inline constexpr std::string_view all = "view/";

/// The version of the projections' format, then the position of the last event in them.
inline constexpr std::string_view progress = "view/progress";

/// The packed state of an entity. Unless it is a snapshot, its latest event's sequence follows.
inline std::string state(std::string_view id) { return std::string("view/state/").append(id); }

/// A tenant's sandboxes that exist, newest first.
inline constexpr std::string_view listings = "view/listing/";
inline std::string listing(std::string_view tenant) {
  return std::string(listings).append(tenant) + '/';
}

/// A tenant's sandboxes that exist, oldest first.
inline std::string reverse_listing(std::string_view tenant) {
  return std::string("view/reverse_listing/").append(tenant) + '/';
}

/// All of a tenant's sandboxes, the deleted ones too, newest first.
inline std::string all_of_tenant(std::string_view tenant) {
  return std::string("view/all/").append(tenant) + '/';
}

/// See selection_index.hpp.
inline std::string selections_of(std::string_view tenant) {
  return std::string("view/selection/").append(tenant) + '/';
}

/// What each of a tenant's sandboxes has used in each hour: by the hour, and then by id.
inline std::string hourly_usage_of(std::string_view tenant) {
  return std::string("view/usage/").append(tenant) + '/';
}

/// The deleted sandboxes of all tenants, in the order of their last change: their deletion, or
/// that of a snapshot.
inline constexpr std::string_view deleted_sandboxes = "view/deleted/";

template <class Item>
std::string deleted_sandbox(const Item& sandbox) {
  return std::string(deleted_sandboxes) +
         encode_ordinal(sandbox.updated_at.time_since_epoch().count()) + sandbox.id;
}

/// The `owner` under which snapshots_of() lists the snapshots that have been given this name.
inline std::string snapshot_name(std::string_view tenant, std::string_view name) {
  return std::string(tenant).append(" ").append(name);
}

/// The snapshots of a tenant or of a sandbox, newest first. Each one's state is itself.
inline std::string snapshots_of(std::string_view owner) {
  return std::string("view/snapshots/").append(owner) + '/';
}

/// All sessions of a sandbox, newest first.
inline std::string sessions_of(std::string_view sandbox) {
  return std::string("view/sessions/").append(sandbox) + '/';
}

template <class Item>
std::string place_by_age(const Item& item) {
  return encode_ordinal(item.created_at.time_since_epoch().count()) + item.id;
}

template <class Item>
std::string place_in_listing(const Item& item) {
  std::string place = place_by_age(item);
  for (char& byte : place) byte = static_cast<char>(~byte);
  return place;
}

/// The sandboxes that exist, of all tenants.
inline constexpr std::string_view live_sandboxes = "view/live/";

/// The sessions that have a process in a guest, by sandbox.
inline constexpr std::string_view live_sessions = "view/processes/";

inline std::string live_sessions_of(std::string_view sandbox) {
  return std::string(live_sessions).append(sandbox) + '/';
}

/// The sessions whose stored output is complete, in the order of their exits.
inline constexpr std::string_view finished_output = "view/output/";

/// The copies of a sandbox that are still being created.
inline std::string pending_copies_of(std::string_view parent) {
  return std::string("view/unborn/").append(parent) + '/';
}

/// The sandboxes that have inherited a process which one with this routing key started.
inline std::string inheritors_of(std::string_view routing_key) {
  return std::string("view/heirs/").append(routing_key) + '/';
}

/// When a request to the sandbox last claimed an idempotency key.
inline std::string last_claim_of(std::string_view sandbox) {
  return std::string("view/last_claim/").append(sandbox);
}

}  // namespace airlock::table
