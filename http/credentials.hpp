#pragma once

#include <string>
#include <string_view>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/time.hpp"
#include "service/access/token_requests.hpp"
#include "service/core.hpp"

namespace airlock::http {

std::string api_token_from(std::string_view secret);
/// The secret inside an API token. Empty unless `token` has the form of one.
std::string_view secret_in(std::string_view token);

/// An API token in the form that E2B's SDKs insist on.
std::string as_e2b_key(std::string_view token);

/// The API token that a person has put in a file, or throws what is wrong with it.
std::string read_api_token(const Path& file);

struct AttachmentToken {
  std::string text;
  Instant expires_at;
};

/// What a sandbox's own tokens open, in E2B's API: its commands and files, its ports, or the volume
/// that it keeps.
BOOST_DEFINE_ENUM_CLASS(Handle, access, traffic, volume)

/// Checks API tokens, and derives other credentials from them and the data directory's key. Each
/// of those names the token that has asked for it, and is good only while that is.
class Credentials {
 public:
  static constexpr std::chrono::minutes attachment_lifetime{5};

  Credentials(std::string key, TokenTable& tokens, const Clock& clock)
      : key_(std::move(key)), tokens_(tokens), clock_(clock) {}

  /// Accepts an operator's token from read_api_token(). `since` is when its file first had it.
  void accept_given(std::string_view token, Instant since);

  /// Whether it is an API token of this server, or has been.
  [[nodiscard]] bool is_api_token(std::string_view token) const;
  /// Who has this API token, in either of its spellings. Empty unless it is good now.
  [[nodiscard]] std::optional<Caller> caller_with(std::string_view token) const;
  [[nodiscard]] const ApiToken& token_of(const Caller& caller) const;

  /// Derives the sandbox's token of that kind from `source`. Deterministic, and thread-safe.
  [[nodiscard]] std::string handle(Handle kind, std::string_view sandbox,
                                   const ApiToken& source) const;
  /// The API token that the handle `text` was derived from. Null unless both are valid.
  [[nodiscard]] const ApiToken* source_of(Handle kind, std::string_view sandbox,
                                          std::string_view text) const;

  /// Issues a short-lived token for `session`: an id, or any text that names what it opens.
  [[nodiscard]] AttachmentToken attachment_token(std::string_view session, const ApiToken& source,
                                                 Duration lifetime = attachment_lifetime) const;
  /// Returns the API token that an attachment token was derived from. Throws `invalid_request` if
  /// it is malformed, `unauthorized` if unknown or ended, and `forbidden` if another session's.
  [[nodiscard]] const ApiToken& require_attachment(std::string_view token,
                                                   std::string_view session) const;
  /// Like require_attachment(), but returns null instead of throwing.
  [[nodiscard]] const ApiToken* source_of_attachment(std::string_view token,
                                                     std::string_view session) const;

  /// Whether a token of this server, expired or not, is anywhere in `text`.
  [[nodiscard]] bool appear_in(std::string_view text) const;

  /// Seals a position in a list as a page cursor, which is valid only for that `list`.
  [[nodiscard]] std::string cursor(std::string_view list, std::string_view place) const;
  /// Returns the place, or throws `invalid_request`.
  [[nodiscard]] std::string read_cursor(std::string_view list, std::string_view text) const;

 private:
  [[nodiscard]] std::string seal(std::string_view purpose, std::string_view message,
                                 std::size_t bytes) const;

  /// The API token that sealed an attachment token's bytes, even if either has ended.
  [[nodiscard]] const ApiToken* sealer_of(std::string_view bytes) const;

  std::string key_;
  TokenTable& tokens_;
  const Clock& clock_;
  std::size_t given_bytes_ = 0;
};

}  // namespace airlock::http
