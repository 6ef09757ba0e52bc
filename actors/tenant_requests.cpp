#include "actors/tenant_requests.hpp"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/trim.hpp>

#include "events/ids.hpp"
#include "events/support/crypto.hpp"

namespace airlock {
namespace {

constexpr std::size_t access_name_bytes_max = 64;

bool is_access_name(std::string_view text, std::string_view marks) {
  const auto is_letter = [](unsigned char letter) { return std::isalnum(letter) != 0; };
  return !text.empty() && text.size() <= access_name_bytes_max && is_letter(text.front()) &&
         std::ranges::all_of(text, [&](char letter) {
           return is_letter(letter) || marks.find(letter) != std::string_view::npos;
         });
}

bool is_good_at(const ApiToken& token, Instant now) {
  return !token.revoked_at && now < token.expires_at.value_or(Instant::max());
}

Failure no_such_tenant(const std::string& name) {
  return {Errc::not_found, "there is no tenant '" + name + "'"};
}

}  // namespace

bool may_see_token(const Caller& caller, const ApiToken& token) {
  return caller.is_operator() || token.tenant == caller.tenant;
}

std::string tenant_name_from(std::string_view text) {
  std::string name = boost::to_lower_copy(boost::trim_copy(std::string(text)));
  // No underscore: some indexes have a tenant's name in the place of a sandbox's id.
  if (is_access_name(name, "-")) return name;
  throw Failure(
      Errc::invalid_request,
      "a tenant's name has up to 64 letters, digits and hyphens, and does not start with a hyphen",
      {{"field", "tenant"}});
}

TenantRequests::TenantRequests(Runtime runtime, AccessStore store)
    : runtime_(std::move(runtime)), store_(std::move(store)), editing_(runtime_.io, 1) {
  tenants_[default_tenant] = {default_tenant};
  for (std::string& name : store_.tenant_names()) damaged_tenants_.insert(std::move(name));
  for (const Tenant& tenant : store_.tenants()) {
    tenants_[tenant.name] = tenant;
    damaged_tenants_.erase(tenant.name);
  }
  for (const ApiToken& token : store_.tokens()) {
    tokens_[token.sha256] = token;
    // A tenant is stored before its first token.
    if (tenants_.contains(token.tenant) || !damaged_tenants_.insert(token.tenant).second) continue;
    spdlog::error("{} is missing, so that tenant's tokens are refused",
                  store_.file_of_tenant(token.tenant).string());
  }
}

void TenantRequests::require_known_limits(const std::string& tenant) const {
  if (!damaged_tenants_.contains(tenant)) return;
  throw Failure(Errc::service_unavailable,
                store_.file_of_tenant(tenant).string() +
                    " is damaged or missing; an operator can restore it, or set the tenant's "
                    "limits again with `airlock tenant set`");
}

const ApiToken* TenantRequests::token_with(std::string_view secret) const {
  const auto found = tokens_.find(to_hex(sha256(secret)));
  return found == tokens_.end() ? nullptr : &found->second;
}

std::optional<Caller> TenantRequests::caller_with(std::string_view secret) const {
  const ApiToken* token = token_with(secret);
  if (token == nullptr || !is_good_at(*token, runtime_.clock.now())) return std::nullopt;
  return Caller{token->tenant,
                {token->principal()},
                token->role,
                token->role == Role::administrator && token->tenant == default_tenant};
}

void TenantRequests::count_request(const std::string& tenant) {
  require_known_limits(tenant);
  const std::optional<std::int64_t> limit = limits_of(tenant).requests_per_second;
  if (!limit) return;
  const auto rate = static_cast<double>(*limit);
  const Instant now = runtime_.clock.now();
  Allowance& allowance = allowances_[tenant];
  const std::chrono::duration<double> passed = std::max(now - allowance.at, Duration::zero());
  allowance = {std::min(rate, allowance.requests + (rate * passed.count())), now};
  if (allowance.requests < 1) {
    throw Failure(Errc::rate_limited,
                  fmt::format("the tenant may make {} requests a second", *limit));
  }
  --allowance.requests;
}

const Tenant& TenantRequests::get(const std::string& name) const {
  const auto found = tenants_.find(name);
  if (found == tenants_.end()) throw no_such_tenant(name);
  return found->second;
}

TenantLimits TenantRequests::limits_of(const std::string& name) const {
  const auto found = tenants_.find(name);
  return found == tenants_.end() ? TenantLimits{} : found->second.limits;
}

template <class Item>
Task<Item> TenantRequests::store(std::function<Item()> make) {
  Item item;
  const auto make_and_keep = [&] { return item = make(); };
  if (shared_ == nullptr) {
    const Semaphore::Guard alone = co_await editing_.acquire();
    make_and_keep();
    co_await blocking(runtime_.pool, [&] { store_.put(item); });
    place_of(item) = item;
    co_return item;
  }
  if constexpr (std::same_as<Item, Tenant>) {
    co_await shared_->put_tenant(make_and_keep);
  } else {
    co_await shared_->put_token(make_and_keep);
  }
  // So that a backup after the answer has it. The change holds even if this fails.
  if (const std::optional<Error> error = co_await error_from(save_copy(place_of(item))))
    spdlog::warn("cannot save this node's copy of a tenant or a token: {}", error->message);
  co_return item;
}

// A node's files serve its backups. `item` is in one of the maps, from which nothing is removed.
template <class Item>
Task<void> TenantRequests::save_copy(const Item& item) {
  const Semaphore::Guard alone = co_await editing_.acquire();
  co_await blocking(runtime_.pool, [this, latest = item] { store_.put(latest); });
}

void TenantRequests::mirror(const Tenant& tenant) {
  Tenant& copy = place_of(tenant);
  const bool was_damaged = damaged_tenants_.erase(tenant.name) > 0;
  if (Json(std::exchange(copy, tenant)) != Json(tenant) || was_damaged)
    spawn(runtime_.io, save_copy(copy));
}

void TenantRequests::mirror(const ApiToken& token) {
  ApiToken& copy = place_of(token);
  // A new cluster can have a token from a node that had missed its revocation.
  if (copy.revoked_at && !token.revoked_at) return;
  if (Json(std::exchange(copy, token)) != Json(token)) spawn(runtime_.io, save_copy(copy));
}

Task<void> TenantRequests::catch_up() {
  if (shared_ != nullptr) co_await shared_->catch_up();
}

Task<Tenant> TenantRequests::change_limits(std::string name,
                                           std::function<void(TenantLimits&)> change) {
  const Tenant changed = co_await store<Tenant>([&] {
    Tenant tenant{name, limits_of(name)};
    change(tenant.limits);
    return tenant;
  });
  damaged_tenants_.erase(name);
  co_return changed;
}

std::vector<ApiToken> TenantRequests::tokens(const Caller& caller) const {
  std::vector<ApiToken> found;
  for (const auto& [hash, token] : tokens_) {
    if (may_see_token(caller, token)) found.push_back(token);
  }
  std::ranges::sort(found, {}, &ApiToken::id);
  return found;
}

Task<NewToken> TenantRequests::create_token(Caller caller, TokenRequest request) {
  if (!caller.is_operator() && request.tenant != caller.tenant)
    throw no_such_tenant(request.tenant);
  if (request.name && !is_access_name(*request.name, "-_.@")) {
    throw Failure(Errc::invalid_request, "a token's name has up to 64 letters, digits and -_.@",
                  {{"field", "name"}});
  }
  require_known_limits(request.tenant);
  if (!tenants_.contains(request.tenant)) co_await change_limits(request.tenant, [](auto&) {});
  const std::string secret = to_hex(random_bytes(sha256_bytes));
  co_return NewToken{co_await store<ApiToken>([&] { return draft_token(caller, request, secret); }),
                     secret};
}

ApiToken TenantRequests::draft_token(const Caller& caller, const TokenRequest& request,
                                     std::string_view secret) const {
  const Instant now = runtime_.clock.now();
  const auto is_live = [now](const ApiToken& each) { return is_good_at(each, now); };
  if (!caller.is_operator() &&
      std::cmp_greater_equal(std::ranges::count_if(tokens(caller), is_live),
                             tokens_per_tenant_max)) {
    throw Failure(Errc::quota_exceeded, "the tenant has too many tokens; revoke some");
  }
  ApiToken token{.id = make_id(id_prefix::token, now, random_bytes),
                 .tenant = request.tenant,
                 .role = request.role,
                 .name = request.name,
                 .sha256 = to_hex(sha256(secret)),
                 .created_by = caller.cause.principal,
                 .created_at = now};
  if (request.lifetime) token.expires_at = now + *request.lifetime;
  // Otherwise a token could put off its own end.
  for (const auto& [hash, maker] : tokens_) {
    if (!maker.expires_at || maker.principal() != caller.cause.principal) continue;
    token.expires_at = std::min(*maker.expires_at, token.expires_at.value_or(Instant::max()));
  }
  return token;
}

Task<ApiToken> TenantRequests::revoke_token(Caller caller, std::string id) {
  co_return co_await store<ApiToken>([&] {
    const auto found = std::ranges::find_if(tokens_, [&](const auto& entry) {
      return entry.second.id == id && may_see_token(caller, entry.second);
    });
    if (found == tokens_.end()) throw Failure(Errc::not_found, "there is no token " + id);
    // At once, and also if the store then refuses: a repeat stores it.
    ApiToken& token = found->second;
    if (!token.revoked_at) {
      token.revoked_by = caller.cause.principal;
      token.revoked_at = runtime_.clock.now();
    }
    return token;
  });
}

}  // namespace airlock
