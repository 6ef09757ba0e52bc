#include "service/access/token_requests.hpp"

#include "base/crypto.hpp"
#include "service/access/access_records.hpp"
#include "service/internals.hpp"
#include "service/other_nodes.hpp"

namespace airlock {
namespace {

bool descends_from(const TokenTable& table, const ApiToken& token, const ApiToken& ancestor) {
  const ApiToken* maker = table.named(token.created_by);
  while (maker != nullptr && maker != &ancestor) maker = table.named(maker->created_by);
  return maker != nullptr;
}

/// The tokens that a rotation revokes. Ended ones are included, as their end may not be stored.
std::vector<std::string> ended_by_rotation(const TokenTable& table, Descendants descendants) {
  std::vector<std::string> ids;
  for (const auto& [id, token] : table.all()) {
    // The given token has no events, so what it has made is revoked in its place.
    const bool is_of_given =
        descendants == Descendants::revoked && token.created_by == given_token_id;
    if (token.kind == TokenKind::first || is_of_given) ids.push_back(id);
  }
  return ids;
}

}  // namespace

bool may_see_token(const Caller& caller, const ApiToken& token) {
  return token.is_listed() && (caller.is_operator() || token.tenant == caller.tenant);
}

Task<void> TokenRequests::recover() const {
  // The newest first token is revoked only if damage to the log has lost its successor.
  if (services_.access.first_token().revoked_at) co_await rotate({}, Descendants::kept);
  // A crash can have cut a rotation short.
  const ApiToken& newest = services_.access.first_token();
  for (const auto& [id, token] : table().all()) {
    if (token.kind == TokenKind::first && !token.revoked_at && id != newest.id) {
      co_await end({}, id, Descendants::kept);
    }
  }
}

Task<void> TokenRequests::catch_up() const { return services_.access.token_entities().catch_up(); }

TokenTable& TokenRequests::table() const { return services_.access.tokens(); }

const ApiToken& TokenRequests::first() const { return services_.access.first_token(); }

void TokenRequests::on_rotation(std::function<void(const std::string&)> publish) const {
  services_.access.on_first_token(std::move(publish));
}

Task<ApiToken> TokenRequests::put(std::function<ApiToken()> make) const {
  return services_.access.token_entities().put({}, std::move(make));
}

bool TokenRequests::has_old_nodes() const {
  return services_.other_nodes != nullptr && services_.other_nodes->has_old_nodes();
}

std::vector<ApiToken> TokenRequests::list(const Caller& caller) const {
  std::vector<ApiToken> found;
  for (const auto& [id, token] : table().all()) {
    if (may_see_token(caller, token)) found.push_back(token);
  }
  std::ranges::sort(found, {},
                    [](const ApiToken& each) { return std::tie(each.created_at, each.id); });
  return found;
}

std::size_t TokenRequests::count_good(const std::function<bool(const ApiToken&)>& counts) const {
  return std::ranges::count_if(table().all(), [&](const auto& entry) {
    return counts(entry.second) && table().is_good(entry.second);
  });
}

ApiToken TokenRequests::draft(const Cause& cause, const TokenRequest& request,
                              std::string_view secret) const {
  ApiToken token{.id = services_.new_id(id_prefix::token),
                 .tenant = request.tenant,
                 .role = request.role,
                 .name = request.name,
                 .sha256 = to_hex(sha256(secret)),
                 .created_by = cause.principal,
                 .created_at = services_.runtime.clock.now(),
                 .request_id = cause.request_id};
  if (request.lifetime) token.expires_at = token.created_at + *request.lifetime;
  const ApiToken* maker = table().named(cause.principal);
  if (maker == nullptr) return token;
  table().require_good(*maker);
  // A token cannot outlive its maker, or a token could extend its own life by making another.
  if (maker->expires_at) {
    token.expires_at = std::min(*maker->expires_at, token.expires_at.value_or(Instant::max()));
  }
  return token;
}

Task<NewToken> TokenRequests::create(Caller caller, TokenRequest request) const {
  if (!caller.is_operator() && request.tenant != caller.tenant)
    throw no_such_tenant(request.tenant);
  if (request.name && !is_access_name(*request.name, "-_.@")) {
    throw Failure(Errc::invalid_request, "a token's name has up to 64 letters, digits and -_.@",
                  {{"field", "name"}});
  }
  tenants_.require_known_limits(request.tenant);
  if (!tenants_.all().contains(request.tenant)) {
    co_await tenants_.update(caller.cause, request.tenant, [](Tenant& /*new_one*/) {});
  }
  const auto is_own = [&](const ApiToken& token) {
    return token.kind == TokenKind::ordinary && token.tenant == caller.tenant;
  };
  const std::string secret = to_hex(services_.random(sha256_bytes));
  const ApiToken token = co_await put([&] {
    if (!caller.is_operator() && count_good(is_own) >= tokens_per_tenant_max) {
      throw Failure(Errc::quota_exceeded, "the tenant has too many tokens; revoke some");
    }
    return draft(caller.cause, request, secret);
  });
  co_return NewToken{token, secret};
}

Task<NewToken> TokenRequests::create_for_console(const ApiToken& maker, std::string ticket,
                                                 std::string request_id) const {
  const Cause cause{maker.principal(), std::move(request_id)};
  // Its id comes from the ticket, so the log or etcd settles a race between two uses.
  const std::string id =
      id_from_hex_digits(id_prefix::token, to_hex(sha256(ticket).substr(0, 16))).value();
  const auto is_sibling = [&](const ApiToken& token) {
    return token.kind == TokenKind::console && token.created_by == cause.principal;
  };
  const std::string secret = to_hex(services_.random(sha256_bytes));
  const ApiToken token = co_await put([&] {
    if (table().with_id(id) != nullptr) {
      throw Failure(Errc::unauthorized,
                    "this link has been used; `airlock console` prints another");
    }
    if (count_good(is_sibling) >= console_tokens_per_maker_max) {
      throw Failure(Errc::quota_exceeded, "this token has signed in too many browsers today");
    }
    ApiToken made =
        draft(cause, {maker.tenant, maker.role, "console", console_token_lifetime}, secret);
    made.id = id;
    made.kind = TokenKind::console;
    return made;
  });
  co_return NewToken{token, secret};
}

Task<ApiToken> TokenRequests::revoke(Caller caller, std::string id, Descendants descendants) const {
  if (table().with_id(id) == nullptr) co_await catch_up();
  const ApiToken* token = table().with_id(id);
  if (token == nullptr || !may_see_token(caller, *token)) {
    throw Failure(Errc::not_found, "there is no token " + id);
  }
  const ApiToken revoked = co_await end(caller.cause, id, descendants);
  if (!has_old_nodes()) co_return revoked;
  // 0.1.0 knows only of a token's own revocation.
  for (const auto& [other, each] : table().all()) {
    if (each.revoked_at && descends_from(table(), each, *token)) {
      co_await end(caller.cause, other, Descendants::kept);
    }
  }
  co_return revoked;
}

Task<ApiToken> TokenRequests::end(Cause cause, std::string id, Descendants descendants) const {
  ApiToken ended = *table().with_id(id);
  ended.revoked_by = cause.principal;
  ended.revoked_at = services_.runtime.clock.now();
  if (descendants == Descendants::revoked) {
    ended.descendants_revoked_by = ended.revoked_by;
    ended.descendants_revoked_at = ended.revoked_at;
  }
  // Revoke in memory at once, even if storing fails: a retry of the request stores it.
  table().put(ended);
  co_return co_await put([&] {
    ApiToken token = *table().with_id(id);
    token.request_id = cause.request_id;
    return token;
  });
}

Task<ApiToken> TokenRequests::rotate(Cause cause, Descendants descendants) const {
  if (has_old_nodes()) {
    throw Failure(Errc::failed_precondition,
                  "a node that runs 0.1.0 would go on obeying the old token; upgrade or forget it");
  }
  // Revoke only older tokens, so that two concurrent rotations cannot revoke each other's.
  std::vector<std::string> older;
  const std::string successor = services_.new_id(id_prefix::token);
  const std::optional<Error> error = co_await error_from(discard(put([&] {
    older = ended_by_rotation(table(), descendants);
    ApiToken token = services_.access.draft_first_token(successor);
    // Recovery keeps the newest, and the clock may have been set back.
    token.created_at =
        std::max(token.created_at, services_.access.first_token().created_at + Duration(1));
    token.created_by = cause.principal;
    token.request_id = cause.request_id;
    return token;
  })));
  // Once there is a successor, the old token must end, whatever else has failed.
  if (table().with_id(successor) != nullptr) {
    for (const std::string& id : older) co_await end(cause, id, descendants);
  }
  if (error) throw Failure(*error);
  co_return *table().with_id(successor);
}

}  // namespace airlock
