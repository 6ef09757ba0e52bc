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
      entities_(entities),
      tokens_(runtime_.clock),
      recording_(runtime_.io, 1),
      recorded_(runtime_.io) {}

void AccessRecords::load(const Views& views) {
  remember(Tenant{.name = default_tenant});
  for (const Tenant& tenant : views.tenants()) remember(tenant);
  remember(draft_first_token(original_token_id));
  for (const ApiToken& token : views.tokens()) remember(token);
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
    // Its limits have been set since, which a damaged file must not undo.
    if (known != tenants_.end() && known->second.serial > 0) continue;
    const auto tenant = co_await blocking(runtime_.pool, [&] { return files.read_tenant(name); });
    if (!tenant) {
      unknown_limits_.insert(name);
      continue;
    }
    co_await record(*tenant);
    remember(*tenant);
    co_await blocking(runtime_.pool, [&] { files.remove(files.of_tenant(name)); });
  }
}

Task<void> AccessRecords::import_token_files() {
  const AccessFiles files(data_);
  for (const ApiToken& token : co_await blocking(runtime_.pool, [&] { return files.tokens(); })) {
    co_await record(token);
    remember(token);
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
    mirror(token);
  }
  co_await until_recorded();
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
  Tenant& kept = tenants_[tenant.name];
  const std::uint64_t serial = std::max(kept.serial, tenant.serial);
  kept = tenant;
  kept.serial = serial;
  unknown_limits_.erase(tenant.name);
}

void AccessRecords::remember(ApiToken token) {
  // The key may have been replaced since.
  if (token.kind == TokenKind::first) token.sha256 = draft_first_token(token.id).sha256;
  tokens_.put(token);
}

Task<void> AccessRecords::record(Tenant tenant) {
  co_await entities_.submit(
      tenant_stream(tenant.name),
      std::vector<Tenant::Fact>{TenantCreated{tenant.name},
                                TenantLimitsSet{tenant.name, tenant.limits, tenant.serial}},
      {tenant.changed_by, tenant.request_id}, tenant.changed_at);
}

Task<void> AccessRecords::record(ApiToken token) {
  const std::string principal = token.principal();
  // They only back the log up, and on a full disk the log has room that they lack.
  if (const std::optional<Error> error = co_await error_from(
          blocking(runtime_.pool, [&] { AccessFiles(data_).mark_revocations(token); }))) {
    spdlog::warn("cannot mark {} as revoked: {}", principal, error->message);
  }
  co_await entities_.submit(token.id,
                            TokenCreated{principal, token.tenant, token.role, token.kind,
                                         token.name, token.sha256, token.expires_at},
                            {token.created_by, token.revoked_at ? "" : token.request_id},
                            token.created_at);
  if (token.descendants_revoked_at) {
    co_await entities_.submit(token.id, DescendantsRevoked{principal},
                              {token.descendants_revoked_by.value_or(""), token.request_id},
                              token.descendants_revoked_at);
  }
  if (token.revoked_at) {
    co_await entities_.submit(token.id, TokenRevoked{principal},
                              {token.revoked_by.value_or(""), token.request_id}, token.revoked_at);
  }
}

template <class Item>
Task<void> AccessRecords::publish_if_first(const Item& item) {
  if constexpr (std::same_as<Item, ApiToken>) {
    if (item.kind != TokenKind::first || !publish_) co_return;
    co_await blocking(runtime_.pool, [this, id = first_token().id] { publish_(id); });
  }
  co_return;
}

template <class Item>
Task<Item> AccessRecords::put(std::function<Item()> make) {
  Item item;
  if (shared_ != nullptr) {
    co_await shared_->put(std::function<Item()>([&] { return item = make(); }));
    co_await until_recorded();
    co_return item;
  }
  const Semaphore::Guard alone = co_await recording_.acquire();
  item = make();
  co_await record(item);
  remember(item);
  co_await publish_if_first(item);
  co_return item;
}

template <class Item>
void AccessRecords::mirror(const Item& item) {
  remember(item);
  ++unrecorded_;
  spawn(runtime_.io, record_mirrored(item));
}

// The change holds even if this fails, and the next start records it.
template <class Item>
Task<void> AccessRecords::record_mirrored(Item item) {
  const Semaphore::Guard alone = co_await recording_.acquire();
  std::optional<Error> error = co_await error_from(publish_if_first(item));
  if (auto failure = co_await error_from(record(std::move(item)))) error = std::move(failure);
  if (error) spdlog::warn("cannot record a change of a tenant or a token: {}", error->message);
  --unrecorded_;
  recorded_.notify();
}

Task<void> AccessRecords::until_recorded() {
  return recorded_.until([this] { return unrecorded_ == 0; });
}

template Task<Tenant> AccessRecords::put(std::function<Tenant()>);
template Task<ApiToken> AccessRecords::put(std::function<ApiToken()>);
template void AccessRecords::mirror(const Tenant&);
template void AccessRecords::mirror(const ApiToken&);

}  // namespace airlock
