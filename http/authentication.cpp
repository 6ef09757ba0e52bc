#include "http/authentication.hpp"

#include <fmt/format.h>

#include "http/transport/wire.hpp"

namespace airlock::http {

std::string bind_to_token(const Core& core, const Request& request, const ApiToken& token) {
  TokenTable& tokens = core.tokens().table();
  tokens.require_good(token);
  Wire& client = *request.connection;
  client.bindings.push_back(tokens.at_end_of(token, [&client] { client.cut(); }));
  return token.principal();
}

void admit_caller(const Core& core, const Request& request, Caller& caller) {
  bind_to_token(core, request, *core.tokens().table().named(caller.cause.principal));
  if (!caller.is_operator()) core.tenants().count_request(caller.tenant);
  request.charge_to(caller.tenant);
  if (is_federated(request)) require_operator(caller);
  const std::optional<std::string_view> named = request.header("airlock-tenant");
  if (!named) return;
  const std::string tenant = tenant_name_from(*named);
  if (tenant == caller.tenant) return;
  require_operator(caller);
  caller.tenant = core.tenants().get(tenant).name;
}

bool is_federated(const Request& request) {
  return request.header("x-space-federated-org-id") || request.header("x-space-federated-user-id");
}

void require_role(const Caller& caller, Role least) {
  if (caller.role >= least) return;
  throw Failure(Errc::forbidden, fmt::format("this takes the role {}, and the token's is {}",
                                             name_of(least), name_of(caller.role)));
}

void require_operator(const Caller& caller) {
  if (caller.is_operator()) return;
  throw Failure(Errc::forbidden,
                "this takes an operator: an administrator of the tenant 'default'");
}

}  // namespace airlock::http
