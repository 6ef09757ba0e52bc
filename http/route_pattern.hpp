#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace airlock::http {

using PathParameters = std::map<std::string, std::string, std::less<>>;

/// A path as OpenAPI writes it, such as `/sandboxes/{sandbox_id}:wake`.
/// A parameter takes a whole segment, up to any colon; one written as `{name}*` takes colons too.
class RoutePattern {
 public:
  RoutePattern(const char* text) : RoutePattern(std::string(text)) {}
  RoutePattern(std::string text);

  [[nodiscard]] std::optional<PathParameters> match(std::span<const std::string> path) const;
  [[nodiscard]] const std::string& text() const { return text_; }

  /// The first of its parameters that is among `names`. Empty if none is.
  [[nodiscard]] std::string first_of(std::initializer_list<std::string_view> names) const;

 private:
  struct Segment {
    std::string parameter;  ///< Empty if it has none.
    std::string literal;    ///< What follows the parameter.
  };

  std::string text_;
  std::vector<Segment> segments_;
};

}  // namespace airlock::http
