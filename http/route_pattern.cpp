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

std::optional<PathParameters> RoutePattern::match(std::span<const std::string> path) const {
  if (path.size() != segments_.size()) return std::nullopt;
  PathParameters parameters;
  for (std::size_t index = 0; index < path.size(); ++index) {
    const auto& [parameter, literal] = segments_[index];
    const std::string_view segment = path[index];
    if (literal == "*" && !segment.empty()) {
      parameters.emplace(parameter, segment);
      continue;
    }
    const std::size_t taken = parameter.empty() ? 0 : std::min(segment.find(':'), segment.size());
    if (segment.substr(taken) != literal || (!parameter.empty() && taken == 0)) return std::nullopt;
    if (!parameter.empty()) parameters.emplace(parameter, segment.substr(0, taken));
  }
  return parameters;
}

}  // namespace airlock::http
