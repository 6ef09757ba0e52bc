#pragma once

#include "events/event.hpp"

namespace airlock {

inline constexpr std::chrono::hours idempotency_window{24};

/// A key's stream is named by this prefix and a hash of the key with its scope.
inline constexpr std::string_view key_stream_prefix = "key_";

/// A keyed change of files also uses this event, with no fingerprint, in a stream of its attempts:
/// `made` is the incarnation that may have made the change, or empty once it has refused. The
/// stream of the same name with `_part` appended marks a partly done change as recorded in the
/// history.
struct KeyClaimed {
  static constexpr std::string_view type = "key.claimed";
  std::string fingerprint;  ///< A keyed hash of the request, which may hold secrets.
  std::string sandbox;
  std::string made;  ///< The id of the operation or session that the request made.
};
BOOST_DESCRIBE_STRUCT(KeyClaimed, (), (fingerprint, sandbox, made))

struct IdempotencyKey {
  using Fact = std::variant<KeyClaimed>;

  std::string id;
  std::uint64_t claims = 0;  ///< A key can be claimed again once its window has passed.
  KeyClaimed latest;
  Instant claimed_at;
};
BOOST_DESCRIBE_STRUCT(IdempotencyKey, (), (id, claims, latest, claimed_at))

inline void evolve(IdempotencyKey& key, const IdempotencyKey::Fact& fact, Instant at) {
  ++key.claims;
  key.latest = std::get<KeyClaimed>(fact);
  key.claimed_at = at;
}

}  // namespace airlock
