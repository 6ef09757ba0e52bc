#pragma once

#include <string>
#include <string_view>

#include "actors/core.hpp"
#include "events/error.hpp"
#include "events/support/files.hpp"
#include "events/time.hpp"

namespace airlock::http {

std::string api_token_from(std::string_view secret);
/// The reverse. Empty unless it is spelt as an API token is.
std::string_view secret_in(std::string_view token);

/// An API token in the form that E2B's SDKs insist on.
std::string as_e2b_key(std::string_view token);

/// The API token that a person has put in a file, or throws what is wrong with it.
std::string read_api_token(const Path& file);

struct AttachmentToken {
  std::string text;
  Instant expires_at;
};

/// Tokens and page cursors. All but tenants' tokens are derived from the data directory's key.
class Credentials {
 public:
  static constexpr std::chrono::minutes attachment_lifetime{5};

  /// Without `tenants`, only the administrator's token is known. `given_token` is a further one
  /// with the same rights, from `read_api_token`.
  explicit Credentials(std::string key, const TenantRequests* tenants = nullptr,
                       std::string_view given_token = {});

  [[nodiscard]] const std::string& administrator_token() const { return administrator_token_; }
  /// Whether it is an API token of this server, or has been.
  [[nodiscard]] bool is_api_token(std::string_view token) const;
  /// Who has this API token, in either of its spellings.
  [[nodiscard]] std::optional<Caller> caller_with(std::string_view token) const;

  /// Opens all of a sandbox's commands and files, and never changes.
  [[nodiscard]] std::string access_token(std::string_view sandbox) const;
  /// The same for its ports.
  [[nodiscard]] std::string traffic_token(std::string_view sandbox) const;

  /// `session` is an id, or any other text that names what the token opens.
  [[nodiscard]] AttachmentToken attachment_token(std::string_view session, Instant now,
                                                 Duration lifetime = attachment_lifetime) const;
  /// Throws `invalid_request` if the token is malformed, `unauthorized` if it is unknown or
  /// expired, and `forbidden` if it is another session's.
  void require_attachment(std::string_view token, std::string_view session, Instant now) const;
  [[nodiscard]] bool opens(std::string_view token, std::string_view session, Instant now) const;

  /// Whether a token of this server, expired or not, is anywhere in `text`.
  [[nodiscard]] bool appear_in(std::string_view text) const;

  /// A cursor fits only the list that it was made for.
  [[nodiscard]] std::string cursor(std::string_view list, std::string_view place) const;
  /// Returns the place, or throws `invalid_request`.
  [[nodiscard]] std::string read_cursor(std::string_view list, std::string_view text) const;

 private:
  [[nodiscard]] std::string seal(std::string_view purpose, std::string_view message,
                                 std::size_t bytes) const;

  std::string key_;
  std::string administrator_token_;
  std::string given_secret_;
  const TenantRequests* tenants_;
};

}  // namespace airlock::http
