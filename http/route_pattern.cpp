#include "http/route_pattern.hpp"

#include <sstream>

namespace airlock::http {

RoutePattern::RoutePattern(std::string text) : text_(std::move(text)) {
  std::istringstream parts(text_.substr(1));
  for (std::string part; std::getline(parts, part, '/');) {
    const std::size_t brace = part.find('}');
    segments_.push_back(brace == std::string::npos
                            ? Segment{"", part}
                            : Segment{part.substr(1, brace - 1), part.substr(brace + 1)});
  }
}

std::string RoutePattern::first_of(std::initializer_list<std::string_view> names) const {
  for (const Segment& segment : segments_) {
    if (std::ranges::count(names, segment.parameter) > 0) return segment.parameter;
  }
  return {};
}

std::optional<PathParameters> RoutePattern::match(std::span<const std::string> path) const {
  if (path.size() != segments_.size()) return std::nullopt;
  const auto taken_of = [&](std::size_t index) -> std::optional<std::string_view> {
    const auto& [parameter, literal] = segments_[index];
    const std::string_view segment = path[index];
    if (parameter.empty()) return segment == literal ? std::optional("") : std::nullopt;
    const bool takes_all = literal.starts_with('*');
    if (!takes_all && !segment.ends_with(literal)) return std::nullopt;
    const std::string_view taken = takes_all ? segment : segment.substr(0, segment.find(':'));
    if (taken.empty() || (!takes_all && segment.substr(taken.size()) != literal))
      return std::nullopt;
    return taken;
  };
  // Most patterns fail, at their ends, and should do so without allocating.
  for (std::size_t index = path.size(); index > 0; --index) {
    if (!taken_of(index - 1)) return std::nullopt;
  }
  PathParameters parameters;
  for (std::size_t index = 0; index < path.size(); ++index) {
    const std::string& parameter = segments_[index].parameter;
    if (!parameter.empty()) parameters.emplace(parameter, *taken_of(index));
  }
  return parameters;
}

}  // namespace airlock::http
