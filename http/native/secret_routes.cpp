// Secrets, and the references by which SPACE's credential rules name them.

#include <boost/algorithm/string.hpp>

#include "events/network_policy.hpp"
#include "http/native/call.hpp"
#include "http/network_fields.hpp"
#include "service/secrets/secret_requests.hpp"

namespace airlock::http::native {
namespace {

constexpr std::size_t secret_hosts_max = 32;
constexpr std::size_t arn_bytes_max = 2048;

Json describe_secret(const SecretView& view) {
  const Secret& secret = view.secret;
  const SecretBinding& binding = secret.current.binding;
  Json described{{"name", secret.name},
                 {"hosts", Json::array()},
                 {"header", binding.header.empty() ? Json() : Json(binding.header)},
                 {"placeholder", placeholder_of(secret.tenant, secret.name)},
                 {"version", secret.current.number},
                 {"readable", view.is_readable},
                 {"credential_reference_ids", Json::array()},
                 {"created_at", secret.created_at},
                 {"updated_at", secret.current.set_at}};
  for (const Destination& host : binding.hosts) described["hosts"].push_back(spelling_of(host));
  for (const CredentialReference& reference : secret.references)
    described["credential_reference_ids"].push_back(reference.id);
  return described;
}

Task<Response> put_secret(const Call& call) {
  const Json json = call.json_body();
  const Field body(json);
  SecretBinding binding{.header =
                            body["header"] ? read_header_name(body["header"]) : "authorization"};
  for (const Field& element : elements_of(body["hosts"], secret_hosts_max)) {
    const Destination host = read_host(element);
    if (std::ranges::count(binding.hosts, host) == 0) binding.hosts.push_back(host);
  }
  if (binding.hosts.empty()) body["hosts"].refuse("needs a host that may be sent the value");
  const SecretChange change{.name = call.parameters.at("name"),
                            .value = body["value"].text(SIZE_MAX),
                            .binding = binding};
  co_return json_response(200,
                          describe_secret(co_await call.core.secrets().set(call.caller, change)));
}

Task<Response> list_secrets(const Call& call) {
  Json secrets = Json::array();
  for (const SecretView& view : call.core.secrets().list(call.caller))
    secrets.push_back(describe_secret(view));
  co_return json_response(200, {{"data", std::move(secrets)}});
}

Task<Response> delete_secret(const Call& call) {
  co_await call.core.secrets().remove(call.caller, call.parameters.at("name"));
  co_return Response{204};
}

/// AWS ends a name in a dash and six random characters, which a partial ARN leaves out.
std::string secret_in_arn(const Call& call, const Field& field) {
  constexpr std::size_t suffix_bytes = 7;
  const std::string arn = field.text(arn_bytes_max);
  std::vector<std::string> parts;
  boost::split(parts, arn, [](char letter) { return letter == ':'; });
  if (parts.size() != 7 || parts[0] != "arn" || parts[2] != "secretsmanager" ||
      parts[5] != "secret") {
    field.refuse("must be arn:aws:secretsmanager:REGION:ACCOUNT:secret:NAME");
  }
  std::vector<std::string> names{parts[6]};
  if (const std::string& whole = parts[6];
      whole.size() > suffix_bytes && whole[whole.size() - suffix_bytes] == '-') {
    names.push_back(whole.substr(0, whole.size() - suffix_bytes));
  }
  for (const std::string& name : names) {
    if (attempt([&] { return call.core.secrets().get(call.caller, name); }).error() == nullptr)
      return name;
  }
  throw Failure(Errc::failed_precondition,
                "Airlock does not ask AWS, but takes the tenant's secret that has the ARN's name; "
                "make it with `airlock secret set " +
                    names.back() + " --host HOST`",
                {{"field", field.name()}});
}

Task<Response> create_credential_reference(const Call& call) {
  const Json json = call.json_body();
  const Field body(json);
  std::ignore = body["provider"].choice({"aws_secrets_manager"});
  const std::string request_id = body["request_id"].text(arn_bytes_max);
  if (request_id.empty()) body["request_id"].refuse("may not be empty");
  const std::string key = call.idempotency({}).scoped_key;
  const std::string id = co_await call.core.secrets().add_reference(
      call.caller, secret_in_arn(call, body["secret_arn"]), request_id, key);
  co_return json_response(201, {{"credential_reference_id", id}});
}

Task<Response> delete_credential_reference(const Call& call) {
  const std::string id = boost::to_lower_copy(call.parameters.at("reference_id"));
  if (!is_id(id, "")) throw Failure(Errc::invalid_request, "reference_id must be a UUID");
  co_await call.core.secrets().remove_reference(call.caller, id);
  co_return Response{204};
}

}  // namespace

std::vector<Route> secret_routes() {
  return {{"GET", "/secrets", list_secrets, Access::reader},
          {"PUT", "/secrets/{name}", put_secret},
          {"DELETE", "/secrets/{name}", delete_secret},
          {"POST", "/credential-references", create_credential_reference},
          {"DELETE", "/credential-references/{reference_id}", delete_credential_reference}};
}

}  // namespace airlock::http::native
