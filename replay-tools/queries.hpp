#pragma once

#include <memory>

#include "base/json.hpp"

namespace airlock::replay {

class AuditEncoder;

/// From `since`, and before `until`.
struct Period {
  std::optional<Instant> since;
  std::optional<Instant> until;

  [[nodiscard]] bool is_bounded() const { return since || until; }
  [[nodiscard]] bool contains(Instant time) const {
    return (!since || time >= *since) && (!until || time < *until);
  }
  /// Throws `invalid_request` if it ends before it begins.
  void require_order() const;
};

/// A point in a sandbox's past: after the last event that is within all the bounds that are set.
struct Moment {
  std::optional<Instant> time;
  std::optional<std::uint64_t> position;
  std::optional<std::uint64_t> link;

  [[nodiscard]] bool is_set() const { return time || position || link; }
};

/// A field that is empty sets no limit.
struct AuditRequest {
  std::optional<std::string> sandbox;  ///< An id.
  std::optional<std::string> tenant;
  Period period;
  bool with_output = false;
  bool as_csv = false;
  std::optional<std::string> node;         ///< Says that it lacks the sandboxes of all other nodes.
  std::vector<std::string> missing_nodes;  ///< Says that it lacks the sandboxes of these.

  [[nodiscard]] std::unique_ptr<AuditEncoder> encoder(std::string private_key) const;
  /// The fields of the first line. Throws `invalid_request`.
  [[nodiscard]] Json header(Instant now) const;
};

}  // namespace airlock::replay
