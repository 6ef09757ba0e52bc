#include "http/e2b/snapshots.hpp"

#include "events/ids.hpp"
#include "http/e2b/names.hpp"
#include "http/e2b/sandbox_settings.hpp"
#include "http/e2b/sandbox_views.hpp"
#include "service/templates/template_requests.hpp"

namespace airlock::http::e2b {
namespace {

/// The snapshot's name with its tag, as it is stored and shown.
std::string full_snapshot_name(std::string_view text) {
  const TemplateName parsed = TemplateName::parse(text);
  return parsed.name + ':' + shown_tag(parsed.tag);
}

std::optional<std::string> snapshot_id_in(const std::string& full_name) {
  const TemplateName parsed = TemplateName::parse(full_name);
  if (shown_tag(parsed.tag) != "default") return std::nullopt;
  if (is_id(parsed.name, id_prefix::snapshot)) return parsed.name;
  return id_from_hex_digits(id_prefix::snapshot, parsed.name);
}

Json describe_as_template(const Snapshot& snapshot) {
  return {{"snapshotID", hex_digits_of(snapshot.id) + ":default"},
          {"names", snapshot.name ? Json::array({*snapshot.name}) : Json::array()}};
}

bool is_name_of_template(const Call& call, const std::optional<std::string>& name) {
  return name &&
         call.core.templates().has_name({call.caller.tenant, TemplateName::parse(*name).name});
}

Failure name_of_template() {
  return {Errc::conflict, "a template has this name; give the snapshot another"};
}

Task<Response> take_snapshot(const Call& call) {
  const Json json = call.json_body();
  const Field body(json);
  refuse_other_members(body, {"name", "memory"});
  if (!read_flag(body["memory"], true)) {
    throw unsupported("A snapshot without memory is", "take a full one");
  }
  // On E2B the variables are in the agent's memory, and so part of the snapshot.
  OperationRequest asked{.kind = OperationKind::checkpoint_sandbox, .keeps_environment = true};
  if (body["name"]) {
    asked.snapshot_name = full_snapshot_name(body["name"].text(SIZE_MAX));
    if (snapshot_id_in(*asked.snapshot_name)) body["name"].refuse("may not look like an id");
  }
  if (is_name_of_template(call, asked.snapshot_name)) throw name_of_template();
  const SandboxRequests& sandboxes = call.core.sandboxes();
  const Sandbox source = co_await visible_sandbox(call);
  const Operation taken = co_await sandboxes.outcome(
      call.caller, co_await sandboxes.request(call.caller, call.idempotency(), source.id, asked));
  if (is_name_of_template(call, asked.snapshot_name)) {  // It was made meanwhile.
    co_await call.core.snapshots().remove(call.caller, source.id, taken.made.at(0));
    throw name_of_template();
  }
  co_return json_response(
      201, describe_as_template({.id = taken.made.at(0), .name = asked.snapshot_name}));
}

Task<Response> list_snapshots_as_templates(const Call& call) {
  const std::optional<std::string> name = call.query("name");
  const std::string list = "snapshots " + name.value_or(call.query("sandboxID").value_or(""));
  std::optional<std::string> source;
  Page<Snapshot> page;
  try {
    if (const auto given = call.query("sandboxID")) source = core_sandbox_id(*given);
    if (!name) {
      page = co_await call.core.snapshots().list(call.caller, source, call.page_request(list));
    } else if (const std::optional<Snapshot> found = co_await find_snapshot(call, *name)) {
      if (found->sandbox == source.value_or(found->sandbox)) page.items = {*found};
    }
  } catch (const Failure& failure) {
    if (failure.code() != Errc::not_found) throw;
  }
  Json items = Json::array();
  for (const Snapshot& snapshot : page.items) items.push_back(describe_as_template(snapshot));
  co_return call.page_response(list, items, page.next, page.missing_nodes);
}

Task<Response> delete_snapshot_or_template(const Call& call) {
  const std::string& name = call.parameters.at("name");
  std::optional<Snapshot> snapshot = co_await find_snapshot(call, name);
  if (!snapshot) {
    const TemplateName parsed = TemplateName::parse(name);
    if (parsed.name != name) throw Failure(Errc::not_found, "there is no snapshot " + name);
    // Airlock 0.1.0 let a template take a snapshot's name.
    const Page<Snapshot> hidden =
        co_await call.core.snapshots().named(call.caller, full_snapshot_name(name), {.limit = 1});
    if (!hidden.items.empty()) {
      throw Failure(Errc::conflict,
                    "both a template and a snapshot have this name; delete the "
                    "snapshot by its id, " +
                        hex_digits_of(hidden.items[0].id) +
                        ", or the template with `airlock template rm`");
    }
    co_await call.core.templates().remove(call.caller.cause, {call.caller.tenant, parsed.name});
  }
  // Otherwise the name would go back to an older snapshot that had it.
  for (; snapshot; snapshot = co_await find_snapshot(call, name)) {
    co_await call.core.snapshots().remove(call.caller, *snapshot);
  }
  co_return Response{204};
}

}  // namespace

Task<std::optional<Snapshot>> find_snapshot(const Call& call, std::string name) {
  name = full_snapshot_name(name);
  if (const std::optional<std::string> id = snapshot_id_in(name)) {
    try {
      co_return co_await call.core.snapshots().find(call.caller, *id);
    } catch (const Failure& failure) {
      if (failure.code() != Errc::not_found) throw;
    }
  }
  if (call.core.sandboxes().knows_template(call.caller, TemplateName::parse(name).name))
    co_return std::nullopt;
  Page<Snapshot> named = co_await call.core.snapshots().named(call.caller, name, {.limit = 1});
  co_return named.items.empty() ? std::nullopt : std::optional(std::move(named.items[0]));
}

std::vector<Route> snapshot_routes() {
  return {{"POST", "/sandboxes/{sandbox}/snapshots", take_snapshot},
          Route{"GET", "/snapshots", list_snapshots_as_templates, Access::reader}.routed(
              Routing::by_key, "sandboxID"),
          {"DELETE", "/templates/{name}*", delete_snapshot_or_template}};
}

}  // namespace airlock::http::e2b
