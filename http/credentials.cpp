#include "http/credentials.hpp"

#include <boost/algorithm/string/trim.hpp>

#include "actors/tenant_requests.hpp"
#include "events/store/key_value.hpp"
#include "events/support/crypto.hpp"

namespace airlock::http {
namespace {

constexpr std::string_view api_token_prefix = "alk_";
constexpr std::string_view e2b_key_prefix = "e2b_";
constexpr std::size_t secret_digits_min = 32;
constexpr std::size_t secret_digits_max = 128;

// An attachment token is its expiry (6 bytes), a nonce, a tag of its session, and a seal over
// those.
constexpr std::string_view attachment_prefix = "dpt_";
constexpr std::size_t expiry_bytes = 6;
constexpr std::size_t nonce_bytes = 2;
constexpr std::size_t session_tag_bytes = 8;
constexpr std::size_t claim_bytes = expiry_bytes + nonce_bytes + session_tag_bytes;
constexpr std::size_t seal_bytes = 16;

constexpr std::string_view cursor_prefix = "pc1_";

}  // namespace

std::string_view secret_in(std::string_view token) {
  const bool is_token = token.starts_with(api_token_prefix) || token.starts_with(e2b_key_prefix);
  return is_token ? token.substr(api_token_prefix.size()) : "";
}

std::string api_token_from(std::string_view secret) {
  return std::string(api_token_prefix).append(secret);
}

std::string as_e2b_key(std::string_view token) {
  return std::string(e2b_key_prefix).append(token.substr(api_token_prefix.size()));
}

std::string read_api_token(const Path& file) {
  const auto refusal = [&](const std::string& finding) {
    return Failure(Errc::invalid_request,
                   file.string() + ' ' + finding +
                       "; write one with: echo \"alk_$(openssl rand -hex 32)\" >FILE");
  };
  const std::optional<std::string> text = read_file(file);
  if (!text) throw refusal("should hold a token, and does not exist");
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  std::string token = boost::trim_copy(
      text->substr(text->starts_with(byte_order_mark) ? byte_order_mark.size() : 0));
  if (token.empty()) throw refusal("should hold a token, and is empty");
  // E2B's SDKs refuse a key that is not in hex.
  const std::string_view secret = secret_in(token);
  if (!token.starts_with(api_token_prefix) || secret.size() < secret_digits_min ||
      secret.size() > secret_digits_max ||
      secret.find_first_not_of("0123456789abcdef") != std::string_view::npos) {
    throw refusal("must hold one token: alk_ and then 32 to 128 hex digits in lower case");
  }
  return token;
}

Credentials::Credentials(std::string key, const TenantRequests* tenants,
                         std::string_view given_token)
    : key_(std::move(key)),
      administrator_token_(api_token_from(to_hex(seal("administrator", "", sha256_bytes)))),
      given_secret_(secret_in(given_token)),
      tenants_(tenants) {}

std::string Credentials::seal(std::string_view purpose, std::string_view message,
                              std::size_t bytes) const {
  return hmac_sha256(key_, std::string(purpose).append("\n").append(message)).substr(0, bytes);
}

bool Credentials::is_api_token(std::string_view token) const {
  if (secret_in(token).empty()) return false;
  return caller_with(token) ||
         (tenants_ != nullptr && tenants_->token_with(secret_in(token)) != nullptr);
}

std::optional<Caller> Credentials::caller_with(std::string_view token) const {
  if (equal_in_constant_time(secret_in(token), secret_in(administrator_token_))) {
    return Caller{default_tenant, {"administrator"}, Role::administrator, true};
  }
  if (!given_secret_.empty() && equal_in_constant_time(secret_in(token), given_secret_)) {
    return Caller{default_tenant, {"administrator/file"}, Role::administrator, true};
  }
  return tenants_ != nullptr ? tenants_->caller_with(secret_in(token)) : std::nullopt;
}

std::string Credentials::access_token(std::string_view sandbox) const {
  return to_hex(seal("access", sandbox, sha256_bytes));
}

std::string Credentials::traffic_token(std::string_view sandbox) const {
  return to_hex(seal("traffic", sandbox, sha256_bytes));
}

AttachmentToken Credentials::attachment_token(std::string_view session, Instant now,
                                              Duration lifetime) const {
  const Instant expiry = now + lifetime;
  const std::string claim =
      encode_ordinal(expiry.time_since_epoch().count()).substr(ordinal_bytes - expiry_bytes) +
      random_bytes(nonce_bytes) + seal("session", session, session_tag_bytes);
  return {std::string(attachment_prefix) + to_hex(claim + seal("attachment", claim, seal_bytes)),
          expiry};
}

void Credentials::require_attachment(std::string_view token, std::string_view session,
                                     Instant now) const {
  if (token.empty()) {
    throw Failure(Errc::unauthorized, "send the attachment token as Authorization: Bearer <token>");
  }
  const std::string bytes = token.starts_with(attachment_prefix)
                                ? from_hex(token.substr(attachment_prefix.size())).value_or("")
                                : "";
  if (bytes.size() != claim_bytes + seal_bytes) {
    throw Failure(Errc::invalid_request,
                  "this is not an attachment token; use the command's attach.token");
  }
  const std::string claim = bytes.substr(0, claim_bytes);
  const Instant expiry{
      Duration(decode_ordinal(std::string(ordinal_bytes - expiry_bytes, 0) + claim))};
  if (!equal_in_constant_time(bytes.substr(claim_bytes), seal("attachment", claim, seal_bytes)) ||
      now >= expiry) {
    throw Failure(Errc::unauthorized,
                  "the attachment token is unknown or has expired; get a new one from :attach");
  }
  if (!equal_in_constant_time(claim.substr(expiry_bytes + nonce_bytes),
                              seal("session", session, session_tag_bytes))) {
    throw Failure(Errc::forbidden, "the attachment token is for another session");
  }
}

bool Credentials::opens(std::string_view token, std::string_view session, Instant now) const {
  return attempt([&] { return require_attachment(token, session, now), Done{}; }).error() ==
         nullptr;
}

bool Credentials::appear_in(std::string_view text) const {
  const std::size_t given_size = api_token_prefix.size() + given_secret_.size();
  for (auto rest = text; !given_secret_.empty() && rest.size() >= given_size;
       rest.remove_prefix(1)) {
    if (equal_in_constant_time(secret_in(rest.substr(0, given_size)), given_secret_)) return true;
  }
  for (; text.size() >= administrator_token_.size(); text.remove_prefix(1)) {
    if (is_api_token(text.substr(0, administrator_token_.size()))) return true;
    if (!text.starts_with(attachment_prefix)) continue;
    const auto bytes =
        from_hex(text.substr(attachment_prefix.size(), 2 * (claim_bytes + seal_bytes)));
    if (bytes &&
        equal_in_constant_time(bytes->substr(claim_bytes),
                               seal("attachment", bytes->substr(0, claim_bytes), seal_bytes))) {
      return true;
    }
  }
  return false;
}

std::string Credentials::cursor(std::string_view list, std::string_view place) const {
  return std::string(cursor_prefix) + to_hex(place) + '.' +
         to_hex(seal("cursor", std::string(list).append("\n").append(place), seal_bytes));
}

std::string Credentials::read_cursor(std::string_view list, std::string_view text) const {
  const std::string_view head = text.substr(0, text.find('.'));
  const auto place = from_hex(head.substr(std::min(head.size(), cursor_prefix.size())));
  if (place && equal_in_constant_time(text, cursor(list, *place))) return *place;
  throw Failure(Errc::invalid_request, "the cursor is not one that this list gave out",
                {{"field", "cursor"}});
}

}  // namespace airlock::http
