#include "http/credentials.hpp"

#include <boost/algorithm/string/trim.hpp>

#include "base/crypto.hpp"
#include "base/ordinal.hpp"

namespace airlock::http {
namespace {

constexpr std::string_view api_token_prefix = "alk_";
constexpr std::string_view e2b_key_prefix = "e2b_";
constexpr std::size_t secret_digits_min = 32;
constexpr std::size_t secret_digits_max = 128;

// An attachment token is its expiry, a nonce, tags of its session and of its source, and a seal
// over those and the source.
constexpr std::string_view attachment_prefix = "dpt_";
constexpr std::size_t expiry_bytes = 6;
constexpr std::size_t nonce_bytes = 2;
constexpr std::size_t session_tag_bytes = 8;
constexpr std::size_t source_tag_offset = expiry_bytes + nonce_bytes + session_tag_bytes;
constexpr std::size_t claim_bytes = source_tag_offset + TokenTable::tag_bytes;
constexpr std::size_t credential_bytes = 32;
constexpr std::size_t credential_text_bytes = attachment_prefix.size() + 2 * credential_bytes;

constexpr std::size_t cursor_seal_bytes = 16;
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

void Credentials::accept_given(std::string_view token, Instant since) {
  if (is_api_token(token)) {
    throw Failure(Errc::invalid_request,
                  "--admin-token-file holds a token that this server has issued, which could then "
                  "never be ended; write a new one into it");
  }
  given_bytes_ = token.size();
  tokens_.put({.id = given_token_id,
               .tenant = default_tenant,
               .role = Role::administrator,
               .kind = TokenKind::given,
               .sha256 = to_hex(sha256(secret_in(token))),
               .created_at = since});
}

std::string Credentials::seal(std::string_view purpose, std::string_view message,
                              std::size_t bytes) const {
  return hmac_sha256(key_, std::string(purpose).append("\n").append(message)).substr(0, bytes);
}

bool Credentials::is_api_token(std::string_view token) const {
  return !secret_in(token).empty() && tokens_.with_secret(secret_in(token)) != nullptr;
}

std::optional<Caller> Credentials::caller_with(std::string_view token) const {
  const ApiToken* found = tokens_.with_secret(secret_in(token));
  if (found == nullptr || !tokens_.is_good(*found)) return std::nullopt;
  return Caller{found->tenant, {found->principal()}, found->role, found->is_operators()};
}

const ApiToken& Credentials::token_of(const Caller& caller) const {
  const ApiToken* token = tokens_.named(caller.cause.principal);
  if (token == nullptr) throw Failure(Errc::internal, "the caller has no token");
  return *token;
}

// The seals are over the source's hash, since the given token has one id whatever its file holds.
std::string Credentials::handle(Handle kind, std::string_view sandbox,
                                const ApiToken& source) const {
  const std::string sealed =
      to_hex(TokenTable::tag_of(source) + seal(name_of(kind), std::string(sandbox) + source.sha256,
                                               credential_bytes - TokenTable::tag_bytes));
  // Some SDKs send nothing else that says which sandbox they mean.
  return kind == Handle::access ? (sealed + '.').append(sandbox) : sealed;
}

const ApiToken* Credentials::source_of(Handle kind, std::string_view sandbox,
                                       std::string_view text) const {
  const std::string tag = from_hex(text.substr(0, 2 * TokenTable::tag_bytes)).value_or("");
  for (const ApiToken* source : tokens_.with_tag(tag)) {
    if (tokens_.is_good(*source) && equal_in_constant_time(text, handle(kind, sandbox, *source))) {
      return source;
    }
  }
  return nullptr;
}

AttachmentToken Credentials::attachment_token(std::string_view session, const ApiToken& source,
                                              Duration lifetime) const {
  const Instant expiry =
      std::min(clock_.now() + lifetime, source.expires_at.value_or(Instant::max()));
  const std::string claim =
      encode_ordinal(expiry.time_since_epoch().count()).substr(ordinal_bytes - expiry_bytes) +
      random_bytes(nonce_bytes) + seal("session", session, session_tag_bytes) +
      TokenTable::tag_of(source);
  const std::string sealed =
      claim + seal("attachment", claim + source.sha256, credential_bytes - claim_bytes);
  return {std::string(attachment_prefix) + to_hex(sealed), expiry};
}

const ApiToken* Credentials::sealer_of(std::string_view bytes) const {
  if (bytes.size() != credential_bytes) return nullptr;
  const std::string claim(bytes.substr(0, claim_bytes));
  for (const ApiToken* source : tokens_.with_tag(claim.substr(source_tag_offset))) {
    if (equal_in_constant_time(bytes.substr(claim_bytes), seal("attachment", claim + source->sha256,
                                                               credential_bytes - claim_bytes))) {
      return source;
    }
  }
  return nullptr;
}

const ApiToken& Credentials::require_attachment(std::string_view token,
                                                std::string_view session) const {
  if (token.empty()) {
    throw Failure(Errc::unauthorized, "send the attachment token as Authorization: Bearer <token>");
  }
  const std::string bytes = token.starts_with(attachment_prefix)
                                ? from_hex(token.substr(attachment_prefix.size())).value_or("")
                                : "";
  if (bytes.size() != credential_bytes) {
    throw Failure(Errc::invalid_request,
                  "this is not an attachment token; use the command's attach.token");
  }
  const Instant expiry{
      Duration(decode_ordinal(std::string(ordinal_bytes - expiry_bytes, 0) + bytes))};
  const ApiToken* source = sealer_of(bytes);
  if (source == nullptr || clock_.now() >= expiry || !tokens_.is_good(*source)) {
    throw Failure(Errc::unauthorized,
                  "the attachment token is unknown, has expired, or has ended with its API token; "
                  "get a new one from :attach");
  }
  if (!equal_in_constant_time(bytes.substr(expiry_bytes + nonce_bytes, session_tag_bytes),
                              seal("session", session, session_tag_bytes))) {
    throw Failure(Errc::forbidden, "the attachment token is for another session");
  }
  return *source;
}

const ApiToken* Credentials::source_of_attachment(std::string_view token,
                                                  std::string_view session) const {
  Result<const ApiToken*> source = attempt([&] { return &require_attachment(token, session); });
  return source.error() == nullptr ? source.value() : nullptr;
}

bool Credentials::appear_in(std::string_view text) const {
  for (; !text.empty(); text.remove_prefix(1)) {
    const std::string_view whole = text.substr(0, credential_text_bytes);
    if (is_api_token(whole) || is_api_token(text.substr(0, given_bytes_))) return true;
    if (!whole.starts_with(attachment_prefix)) continue;
    const std::string bytes = from_hex(whole.substr(attachment_prefix.size())).value_or("");
    if (sealer_of(bytes) != nullptr) return true;
  }
  return false;
}

std::string Credentials::cursor(std::string_view list, std::string_view place) const {
  return std::string(cursor_prefix) + to_hex(place) + '.' +
         to_hex(seal("cursor", std::string(list).append("\n").append(place), cursor_seal_bytes));
}

std::string Credentials::read_cursor(std::string_view list, std::string_view text) const {
  const std::string_view head = text.substr(0, text.find('.'));
  const auto place = from_hex(head.substr(std::min(head.size(), cursor_prefix.size())));
  if (place && equal_in_constant_time(text, cursor(list, *place))) return *place;
  throw Failure(Errc::invalid_request, "the cursor is not one that this list gave out",
                {{"field", "cursor"}});
}

}  // namespace airlock::http
