#pragma once

#include "replay-tools/archive.hpp"
#include "replay-tools/queries.hpp"

namespace airlock::replay {

/// An event must pass every part that is set.
struct LogFilter {
  std::optional<std::string> sandbox;    ///< An id.
  std::optional<std::string> operation;  ///< Its own events, and those that name it.
  std::optional<std::string> request_id;
  std::vector<std::string> types;  ///< Any of these. `session` stands for all of `session.*`.
  Period period;
};

/// Reads the events that pass a filter, in the log's order.
class LogQuery {
 public:
  using Visitor = std::function<void(const Record& record, const Event& event)>;

  /// Throws if the filter names a type or an operation that does not exist.
  LogQuery(const Archive& archive, LogFilter filter);

  /// Visits the events that earlier calls have not visited.
  void read_on(const Visitor& visit);

 private:
  [[nodiscard]] bool passes(const Event& event) const;

  const Archive& archive_;
  LogFilter filter_;
  std::uint64_t last_read_ = 0;  ///< A link if the filter has a sandbox, and else a position.
};

/// Each makes a whole line.
std::string readable_line(const Record& record, const Event& event);
std::string json_line(const Record& record, const Event& event, Json more = Json::object());

}  // namespace airlock::replay
