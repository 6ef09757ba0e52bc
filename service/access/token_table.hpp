#pragma once

#include <list>
#include <map>

#include "base/clock.hpp"
#include "events/access.hpp"

namespace airlock {

/// Every token that has ever existed, with the revocations that it inherits from its makers.
///
/// For the I/O thread only. But a token is never removed or moved, and only its revocations change,
/// so any thread may read its other fields.
class TokenTable {
 public:
  static constexpr std::size_t tag_bytes = 4;

  explicit TokenTable(Clock& clock) : clock_(clock) {}

  /// Adds the token, or the revocations of one that is known. None is ever undone.
  void put(const ApiToken& token);

  /// The look-ups also find revoked and expired tokens. They return null for an unknown one.
  [[nodiscard]] const ApiToken* with_id(std::string_view id) const;
  [[nodiscard]] const ApiToken* with_secret(std::string_view secret) const;
  [[nodiscard]] const ApiToken* named(std::string_view principal) const;
  /// Derived credentials name their token by a tag, which several may share.
  [[nodiscard]] std::vector<const ApiToken*> with_tag(const std::string& tag) const;
  [[nodiscard]] static std::string tag_of(const ApiToken& token);
  /// By id, which is the order of age.
  [[nodiscard]] const std::map<std::string, ApiToken, std::less<>>& all() const { return tokens_; }

  [[nodiscard]] bool is_good(const ApiToken& token) const;
  /// Whether what `principal` was granted at that time has ended with its token.
  [[nodiscard]] bool has_ended(std::string_view principal, Instant granted_at) const;
  /// Throws `unauthorized` if the token has ended, or `service_unavailable` if that is unknown.
  void require_good(const ApiToken& token) const;

  /// Set while a node has been without etcd for so long that it may have missed revocations.
  void set_outdated(bool is_outdated);

  /// Calls `ring` once require_good() would throw. `ring` must not destroy an Alarm from here.
  [[nodiscard]] Alarm at_end_of(const ApiToken& token, std::function<void()> ring);

 private:
  struct Use {
    const ApiToken& token;
    std::function<void()> ring;
    Alarm expiry;

    void end();
  };

  [[nodiscard]] bool was_replaced_since(const ApiToken& token, Instant at) const;
  [[nodiscard]] bool is_in_doubt(const ApiToken& token) const;
  void hand_down_revocations(const ApiToken& token);
  void end_uses();

  Clock& clock_;
  std::map<std::string, ApiToken, std::less<>> tokens_;
  std::map<std::string, const ApiToken*> by_hash_;
  std::multimap<std::string, const ApiToken*> by_tag_;
  std::multimap<std::string, ApiToken*> by_maker_;
  std::list<Use> uses_;
  bool is_outdated_ = false;
};

}  // namespace airlock
