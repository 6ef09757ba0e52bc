#pragma once

#include "events/access.hpp"
#include "events/event.hpp"

namespace airlock {

/// Who makes a request. To a caller, another tenant's things do not exist.
struct Caller {
  std::string tenant;
  Cause cause;
  Role role = Role::member;
  bool operates = false;
  bool sees_keepers =
      false;  ///< Only on behalf of a volume. To clients, its keeper does not exist.
  /// If set, it gets the id of each operation and session that the request begins.
  std::function<void(const std::string& tenant, const std::string& id)> on_begun;

  /// Whether they administer the server itself, whichever tenant they act for.
  [[nodiscard]] bool is_operator() const { return operates; }
};

/// Makes a request take effect once, however often it is sent. Neither part is stored as it is.
struct Idempotency {
  std::string scoped_key;  ///< The client's key, with the route that it was used on.
  std::string request;     ///< The request in a canonical form, to tell a retry from a misuse.
};

}  // namespace airlock
