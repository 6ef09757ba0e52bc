#include "service/access/access_records.hpp"

#include <spdlog/spdlog.h>

#include "base/crypto.hpp"
#include "events/log/access_files.hpp"

namespace airlock {

AccessRecords::AccessRecords(Runtime runtime, DataDirectory data, std::string key,
                             Entities& entities)
    : runtime_(std::move(runtime)),
      data_(std::move(data)),
      key_(std::move(key)),
      tokens_(runtime_.clock),
      tenant_entities_(runtime_, entities, {[this](const Tenant& tenant) { remember(tenant); }}),
      token_entities_(runtime_, entities,
                      {[this](const ApiToken& token) { remember(token); },
                       std::bind_front(&AccessRecords::mark_revocations, this),
                       std::bind_front(&AccessRecords::publish_if_first, this)}) {}

void AccessRecords::load(const Views& views) {
  remember(Tenant{.name = default_tenant});
  for (const Tenant& tenant : views.all<Tenant>(tenant_stream_prefix))
    tenant_entities_.remember(tenant);
  remember(draft_first_token(original_token_id));
  for (const ApiToken& token : views.all<ApiToken>(id_prefix::token))
    token_entities_.remember(token);
}

Task<void> AccessRecords::recover() {
  co_await import_tenant_files();
  co_await import_token_files();
  co_await restore_revocations();
  for (const auto& [id, token] : tokens_.all()) {
    const bool has_lost_maker = token.created_by.find(id_prefix::token) != std::string::npos &&
                                tokens_.named(token.created_by) == nullptr;
    if (has_lost_maker && tokens_.is_good(token)) {
      spdlog::warn("the maker of {} is lost, so it ends only if it is revoked itself", id);
    }
    // A tenant is stored before its first token.
    if (tenants_.contains(token.tenant) || !unknown_limits_.insert(token.tenant).second) continue;
    spdlog::error("{} is missing, so that tenant's tokens are refused",
                  AccessFiles(data_).of_tenant(token.tenant).string());
  }
}

Task<void> AccessRecords::import_tenant_files() {
  const AccessFiles files(data_);
  for (const std::string& name :
       co_await blocking(runtime_.pool, [&] { return files.tenant_names(); })) {
    const auto known = tenants_.find(name);
    // The tenant's limits have been set since the upgrade, which a damaged file must not undo.
    if (known != tenants_.end() && known->second.changed_at) continue;
    const auto tenant = co_await blocking(runtime_.pool, [&] { return files.read_tenant(name); });
    if (!tenant) {
      unknown_limits_.insert(name);
      continue;
    }
    co_await tenant_entities_.adopt(*tenant);
    co_await blocking(runtime_.pool, [&] { files.remove(files.of_tenant(name)); });
  }
}

Task<void> AccessRecords::import_token_files() {
  const AccessFiles files(data_);
  for (const ApiToken& token : co_await blocking(runtime_.pool, [&] { return files.tokens(); })) {
    co_await token_entities_.adopt(token);
    co_await blocking(runtime_.pool, [&] { files.remove(files.of_token(token.id)); });
  }
}

Task<void> AccessRecords::restore_revocations() {
  const AccessFiles files(data_);
  for (const RevocationMark& mark :
       co_await blocking(runtime_.pool, [&] { return files.revocation_marks(); })) {
    const ApiToken* known = tokens_.with_id(mark.token);
    if (known == nullptr) continue;
    ApiToken token = *known;
    auto& at = mark.of_descendants ? token.descendants_revoked_at : token.revoked_at;
    if (at) continue;
    at = runtime_.clock.now();
    (mark.of_descendants ? token.descendants_revoked_by : token.revoked_by) = Cause{}.principal;
    spdlog::warn("the log lacks a revocation of {}, which is made again", token.principal());
    // The revocation takes effect in memory even if the log has no room.
    co_await error_from(token_entities_.adopt(token));
  }
}

bool AccessRecords::knows_limits_of(const std::string& tenant) const {
  return !unknown_limits_.contains(tenant);
}

const ApiToken& AccessRecords::first_token() const {
  const ApiToken* newest = tokens_.with_id(original_token_id);
  for (const auto& [id, token] : tokens_.all()) {
    if (token.kind != TokenKind::first || token.revoked_at) continue;
    if (newest->id == original_token_id || token.created_at >= newest->created_at) newest = &token;
  }
  return *newest;
}

void AccessRecords::on_first_token(std::function<void(const std::string&)> publish) {
  publish_ = std::move(publish);
}

ApiToken AccessRecords::draft_first_token(std::string id) const {
  ApiToken token{.id = std::move(id),
                 .tenant = default_tenant,
                 .role = Role::administrator,
                 .kind = TokenKind::first,
                 .name = "administrator/first",  // No other name has a slash.
                 .created_by = Cause{}.principal,
                 .created_at = runtime_.clock.now()};
  token.sha256 = to_hex(sha256(first_token_secret(key_, token.id)));
  return token;
}

void AccessRecords::remember(const Tenant& tenant) {
  tenants_[tenant.name] = tenant;
  unknown_limits_.erase(tenant.name);
  if (on_tenant) on_tenant(tenant);
}

void AccessRecords::remember(ApiToken token) {
  // The key may have been replaced since.
  if (token.kind == TokenKind::first) token.sha256 = draft_first_token(token.id).sha256;
  tokens_.put(token);
}

// The marks only back the log up, and on a full disk the log has room that they lack.
Task<void> AccessRecords::mark_revocations(const ApiToken& token) const {
  if (const std::optional<Error> error = co_await error_from(
          blocking(runtime_.pool, [&] { AccessFiles(data_).mark_revocations(token); }))) {
    spdlog::warn("cannot mark {} as revoked: {}", token.principal(), error->message);
  }
}

Task<void> AccessRecords::publish_if_first(const ApiToken& token) const {
  if (token.kind != TokenKind::first || !publish_) co_return;
  co_await blocking(runtime_.pool, [this, id = first_token().id] { publish_(id); });
}

}  // namespace airlock
