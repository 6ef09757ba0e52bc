#include "service/access/token_table.hpp"

#include "base/crypto.hpp"

namespace airlock {
namespace {

/// Both keep an earlier revocation, and return whether they have changed the token.
bool note_revoked(ApiToken& token, const std::optional<std::string>& by,
                  std::optional<Instant> at) {
  if (token.revoked_at || !at) return false;
  token.revoked_by = by;
  token.revoked_at = at;
  return true;
}

bool note_descendants_revoked(ApiToken& token, const ApiToken& source) {
  if (token.descendants_revoked_at || !source.descendants_revoked_at) return false;
  token.descendants_revoked_by = source.descendants_revoked_by;
  token.descendants_revoked_at = source.descendants_revoked_at;
  return true;
}

bool inherit_revocations(ApiToken& token, const ApiToken& maker) {
  // A first token inherits no revocation: the token that rotated it never saw its secret.
  if (token.kind == TokenKind::first) return false;
  bool has_changed = note_descendants_revoked(token, maker);
  has_changed |= note_revoked(token, maker.descendants_revoked_by, maker.descendants_revoked_at);
  if (token.kind == TokenKind::console) {
    has_changed |= note_revoked(token, maker.revoked_by, maker.revoked_at);
  }
  return has_changed;
}

}  // namespace

void TokenTable::put(const ApiToken& token) {
  const auto [place, is_new] = tokens_.try_emplace(token.id, token);
  ApiToken& kept = place->second;
  if (is_new) {
    by_hash_[kept.sha256] = &kept;
    by_tag_.emplace(tag_of(kept), &kept);
    by_maker_.emplace(kept.created_by, &kept);
    if (const ApiToken* maker = named(kept.created_by)) inherit_revocations(kept, *maker);
  }
  note_revoked(kept, token.revoked_by, token.revoked_at);
  note_descendants_revoked(kept, token);
  if (!kept.revoked_at && !kept.descendants_revoked_at) return;
  hand_down_revocations(kept);
  end_uses();
}

void TokenTable::hand_down_revocations(const ApiToken& token) {
  for (std::vector<const ApiToken*> makers{&token}; !makers.empty();) {
    const ApiToken& maker = *makers.back();
    makers.pop_back();
    for (auto [made, end] = by_maker_.equal_range(maker.principal()); made != end; ++made) {
      if (inherit_revocations(*made->second, maker)) makers.push_back(made->second);
    }
  }
}

const ApiToken* TokenTable::with_id(std::string_view id) const {
  const auto found = tokens_.find(id);
  return found == tokens_.end() ? nullptr : &found->second;
}

const ApiToken* TokenTable::with_secret(std::string_view secret) const {
  const auto found = by_hash_.find(to_hex(sha256(secret)));
  return found == by_hash_.end() ? nullptr : found->second;
}

const ApiToken* TokenTable::named(std::string_view principal) const {
  if (principal == original_token_principal) return with_id(original_token_id);
  if (principal == given_token_id) return with_id(principal);
  return with_id(principal.substr(principal.rfind('/') + 1));
}

std::vector<const ApiToken*> TokenTable::with_tag(const std::string& tag) const {
  std::vector<const ApiToken*> found;
  for (auto [each, end] = by_tag_.equal_range(tag); each != end; ++each) {
    found.push_back(each->second);
  }
  return found;
}

std::string TokenTable::tag_of(const ApiToken& token) {
  return sha256(token.id).substr(0, tag_bytes);
}

bool TokenTable::has_ended(std::string_view principal, Instant granted_at) const {
  const ApiToken* token = named(principal);
  if (token == nullptr) return principal == given_token_id;
  return !is_good(*token) || was_replaced_since(*token, granted_at);
}

// The given token has one name whatever its file holds. A clock that was set back must not end it.
bool TokenTable::was_replaced_since(const ApiToken& token, Instant at) const {
  return token.kind == TokenKind::given && at < token.created_at &&
         token.created_at <= clock_.now();
}

bool TokenTable::is_good(const ApiToken& token) const {
  if (token.kind == TokenKind::console) {
    const ApiToken* maker = named(token.created_by);
    if (maker == nullptr || was_replaced_since(*maker, token.created_at)) return false;
  }
  return !token.revoked_at && clock_.now() < token.expires_at.value_or(Instant::max());
}

bool TokenTable::is_in_doubt(const ApiToken& token) const {
  return is_outdated_ && token.kind != TokenKind::given;
}

void TokenTable::require_good(const ApiToken& token) const {
  if (!is_good(token)) {
    throw Failure(Errc::unauthorized, "the API token has expired or has been revoked");
  }
  if (!is_in_doubt(token)) return;
  throw Failure(Errc::service_unavailable,
                "this node has not reached etcd for longer than --trust-tokens-for, and cannot "
                "tell whether the token has been revoked");
}

void TokenTable::set_outdated(bool is_outdated) {
  is_outdated_ = is_outdated;
  if (is_outdated) end_uses();
}

void TokenTable::Use::end() {
  if (ring) std::exchange(ring, nullptr)();
}

void TokenTable::end_uses() {
  for (Use& use : uses_) {
    if (use.token.revoked_at || is_in_doubt(use.token)) use.end();
  }
}

Alarm TokenTable::at_end_of(const ApiToken& token, std::function<void()> ring) {
  const auto use = uses_.insert(uses_.end(), {token, std::move(ring)});
  if (token.expires_at) {
    use->expiry = clock_.after(*token.expires_at - clock_.now(), [use] { use->end(); });
  }
  return Alarm([this, use] { uses_.erase(use); });
}

}  // namespace airlock
