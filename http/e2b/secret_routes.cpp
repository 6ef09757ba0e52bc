#include "http/e2b/call.hpp"
#include "http/e2b/sandbox_settings.hpp"
#include "service/secrets/secret_requests.hpp"

namespace airlock::http::e2b {
namespace {

constexpr MapLimits secret_metadata_limits{32, 128, 1024, 8192};

Json describe_secret(const SecretView& view, bool shows_placeholder) {
  const Secret& secret = view.secret;
  Json described{{"secretID", secret.public_id},
                 {"name", folded_secret_name(secret.name)},
                 {"currentVersion", secret.current.number},
                 {"metadata", view.metadata},
                 {"randomizedPlaceholder", secret.is_randomized},
                 {"createdAt", secret.created_at},
                 {"updatedAt", secret.current.set_at}};
  if (shows_placeholder) described["placeholder"] = view.e2b_placeholder;
  return described;
}

SecretChange read_secret_change(const Field& body, std::string name, SecretChange::Expect expect) {
  SecretChange change{std::move(name), body["value"].text(SIZE_MAX), expect};
  if (const Field metadata = body["metadata"]) {
    change.metadata.emplace(read_metadata(metadata, secret_metadata_limits));
    for (const auto& [key, value] : metadata.object())
      metadata.part(value).require_type(value.is_string(), "strings");
  }
  return change;
}

Task<Response> create_secret(const Call& call) {
  const Json json = call.json_body();
  const Field body(json);
  refuse_other_members(body, {"name", "value", "metadata", "randomizedPlaceholder"});
  SecretChange change = read_secret_change(body, folded_secret_name(body["name"].text(SIZE_MAX)),
                                           SecretChange::Expect::absent);
  if (change.name.starts_with(secret_id_prefix)) body["name"].refuse("may not start with sec_");
  change.is_randomized = read_flag(body["randomizedPlaceholder"], false);
  const SecretView made = co_await call.core.secrets().set(call.caller, std::move(change));
  co_return json_response(201, describe_secret(made, true));
}

Task<Response> update_secret(const Call& call) {
  const Json json = call.json_body();
  const Field body(json);
  refuse_other_members(body, {"value", "metadata"});
  const SecretView changed = co_await call.core.secrets().set(
      call.caller,
      read_secret_change(body, call.parameters.at("secret"), SecretChange::Expect::present));
  co_return json_response(200, describe_secret(changed, false));
}

Task<Response> get_secret(const Call& call) {
  const bool may_write = call.caller.role >= Role::member;
  const Json asked = call.query("includePlaceholder").value_or(may_write ? "true" : "false");
  const bool shows = Field(asked, "includePlaceholder").flag();
  if (shows && !may_write) throw Failure(Errc::forbidden, "an auditor gets no placeholder");
  const SecretView view = call.core.secrets().get(call.caller, call.parameters.at("secret"));
  co_return json_response(200, describe_secret(view, shows));
}

Task<Response> list_secrets(const Call& call) {
  const PageRequest page = call.page_request("secrets");
  Json items = Json::array();
  std::optional<std::string> next;
  for (const SecretView& view : call.core.secrets().list(call.caller)) {
    if (folded_secret_name(view.secret.name) <= page.after) continue;
    if (items.size() == page.limit) {
      next = items.back().at("name").get<std::string>();
      break;
    }
    items.push_back(describe_secret(view, call.caller.role >= Role::member));
  }
  co_return call.page_response("secrets", items, next);
}

Task<Response> delete_secret(const Call& call) {
  co_await call.core.secrets().remove(call.caller, call.parameters.at("secret"));
  co_return Response{204};
}

}  // namespace

std::vector<Route> secret_routes() {
  return {{"POST", "/secrets", create_secret},
          {"GET", "/secrets", list_secrets, Access::reader},
          {"GET", "/secrets/{secret}", get_secret, Access::reader},
          {"POST", "/secrets/{secret}", update_secret},
          {"DELETE", "/secrets/{secret}", delete_secret}};
}

}  // namespace airlock::http::e2b
