#pragma once

#include <functional>
#include <utility>

#include "base/untrusted_json.hpp"

namespace airlock::cli {

/// Reads server-sent events as Airlock writes them: with one line of JSON as their data.
class EventStreamReader {
 public:
  using Handler = std::function<void(const Json& event, const std::string& id)>;

  explicit EventStreamReader(Handler handle) : handle_(std::move(handle)) {}

  /// Hands over each event that `part` completes. Throws `invalid_request` if one is not JSON.
  void take(std::string_view part) {
    for (std::size_t end = 0; (end = part.find('\n')) != std::string_view::npos;) {
      take_line(unfinished_line_.append(part.substr(0, end)));
      unfinished_line_.clear();
      part.remove_prefix(end + 1);
    }
    unfinished_line_ += part;
  }

 private:
  void take_line(std::string_view line) {
    if (line.starts_with("data: ")) data_ = line.substr(6);
    if (line.starts_with("id: ")) id_ = line.substr(4);
    if (line.empty() && !data_.empty()) {
      handle_(parse_untrusted_json(std::exchange(data_, {})), std::exchange(id_, {}));
    }
  }

  Handler handle_;
  std::string unfinished_line_;
  std::string data_;
  std::string id_;
};

}  // namespace airlock::cli
