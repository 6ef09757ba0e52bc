#pragma once

#include <cstdint>
#include <map>
#include <nlohmann/json.hpp>

namespace airlock::guest {

/// Records when each path last had each kind of change. When full, it drops the oldest paths.
class ChangeJournal {
 public:
  ChangeJournal();

  void record(const std::string& root, const std::string& path, const std::string& kind);
  void record_loss() { lost_ = next_moment(); }

  /// Returns JSON lines: a summary, and then one for each path that changed since the query's
  /// `cursor`, `since_ms` or `window_ms`, oldest first.
  [[nodiscard]] std::string report(const nlohmann::json& query) const;

 private:
  struct Moment {
    std::uint64_t serial = 0;
    std::int64_t unix_ms = -1;
  };
  struct Record {
    Moment last;
    std::map<std::string, Moment> kinds;
  };
  using Records = std::map<std::pair<std::string, std::string>, Record>;

  Moment next_moment();

  std::int64_t began_ms_;
  std::string cursor_prefix_;
  std::uint64_t serial_ = 0;
  Records records_;
  std::map<std::uint64_t, Records::iterator> by_age_;
  std::size_t path_bytes_ = 0;
  Moment lost_;
  Moment dropped_;
};

}  // namespace airlock::guest
