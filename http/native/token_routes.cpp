// Making, listing and ending tokens, and the console's links.

#include "http/field.hpp"
#include "http/native/call.hpp"
#include "http/transport/syntax.hpp"
#include "http/transport/wire.hpp"

namespace airlock::http::native {
namespace {

constexpr std::chrono::years token_lifetime_max{100};
constexpr std::string_view console_subject = "console";

Json describe_token(const ApiToken& token) {
  return {{"id", token.id},
          {"tenant", token.tenant},
          {"role", token.role},
          {"name", token.name},
          {"created_by", token.created_by},
          {"created_at", token.created_at},
          {"expires_at", token.expires_at},
          {"revoked_by", token.revoked_by},
          {"revoked_at", token.revoked_at}};
}

Response secret_response(const Json& body) {
  Response response = json_response(201, body);
  response.headers.emplace_back("Cache-Control", "no-store");
  return response;
}

Response new_token_response(const NewToken& made) {
  Json described = describe_token(made.token);
  described["token"] = api_token_from(made.secret);
  return secret_response(described);
}

Task<Response> create_token(const Call& call) {
  const Json json = call.json_body();
  const Field body(json);
  TokenRequest request{
      body["tenant"] ? tenant_name_from(body["tenant"].text(SIZE_MAX)) : call.caller.tenant,
      Json(body["role"].choice({"administrator", "member", "auditor"})).get<Role>()};
  if (body["name"]) request.name = body["name"].text(SIZE_MAX);
  if (body["expires_in"]) request.lifetime = body["expires_in"].duration();
  if (request.lifetime > token_lifetime_max) body["expires_in"].refuse("may be 100 years at most");
  co_return new_token_response(co_await call.core.tokens().create(call.caller, request));
}

Task<Response> list_tokens(const Call& call) {
  Json tokens = Json::array();
  for (const ApiToken& token : call.core.tokens().list(call.caller)) {
    tokens.push_back(describe_token(token));
  }
  co_return json_response(200, {{"data", std::move(tokens)}});
}

/// The caller may be ending its own token, and should still hear how that went.
void outlast_token(const Call& call) { call.request.connection->bindings.clear(); }

Descendants read_descendants(const Call& call, const char* otherwise) {
  const std::string choice = call.request.parameter("descendants").value_or(otherwise);
  if (choice == "keep") return Descendants::kept;
  if (choice == "revoke") return Descendants::revoked;
  throw Failure(Errc::invalid_request, "descendants must be keep or revoke",
                {{"field", "descendants"}});
}

Task<Response> end_token(const Call& call, std::string id) {
  outlast_token(call);
  co_return json_response(200, describe_token(co_await call.core.tokens().revoke(
                                   call.caller, std::move(id), read_descendants(call, "revoke"))));
}

Task<Response> revoke_token(const Call& call) {
  return end_token(call, call.id("token_id", id_prefix::token));
}

Task<Response> revoke_token_by_secret(const Call& call) {
  const Json json = call.json_body();
  const std::string given = Field(json)["token"].text(SIZE_MAX);
  if (!call.credentials.is_api_token(given)) co_await call.core.tokens().catch_up();
  const ApiToken* token = call.core.tokens().table().with_secret(secret_in(given));
  if (token == nullptr || !may_see_token(call.caller, *token)) {
    throw Failure(Errc::not_found,
                  "this is not a token that can be revoked; the one from `airlock env` is replaced "
                  "with `airlock token rotate`");
  }
  co_return co_await end_token(call, token->id);
}

Task<Response> rotate_first_token(const Call& call) {
  outlast_token(call);
  co_return json_response(200, describe_token(co_await call.core.tokens().rotate(
                                   call.caller.cause, read_descendants(call, "keep"))));
}

Task<Response> create_console_link(const Call& call) {
  const ApiToken& source = call.credentials.token_of(call.caller);
  if (source.kind == TokenKind::console) {
    throw Failure(Errc::forbidden, "a console's own token cannot make links");
  }
  const AttachmentToken ticket = call.credentials.attachment_token(console_subject, source);
  co_return secret_response({{"ticket", ticket.text}, {"expires_at", ticket.expires_at}});
}

Task<Response> redeem_console_link(const Call& call) {
  const Json json = call.json_body();
  const std::string ticket = Field(json)["ticket"].text(SIZE_MAX);
  const ApiToken* source = call.credentials.source_of_attachment(ticket, console_subject);
  if (source == nullptr) {
    throw Failure(Errc::unauthorized,
                  "this link is wrong or has expired; `airlock console` prints another");
  }
  // Its digits are taken in either case, and it must count as used in both.
  co_return new_token_response(co_await call.core.tokens().create_for_console(
      *source, in_lower_case(ticket), call.caller.cause.request_id));
}

}  // namespace

std::vector<Route> token_routes() {
  const std::string tokens = "/admin/api/v1/tokens";
  return {{"POST", tokens, create_token, Access::administrator},
          {"GET", tokens, list_tokens, Access::reader},
          {"DELETE", tokens + "/{token_id}", revoke_token, Access::administrator},
          {"POST", tokens + ":revoke", revoke_token_by_secret, Access::administrator},
          {"POST", tokens + ":rotate", rotate_first_token, Access::operator_only},
          {"POST", tokens + ":link", create_console_link, Access::reader},
          {"POST", tokens + ":redeem", redeem_console_link, Access::anyone}};
}

}  // namespace airlock::http::native
