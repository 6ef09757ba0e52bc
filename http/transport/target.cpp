#include "http/transport/target.hpp"

#include <boost/url/parse.hpp>

namespace airlock::http {

bool parse_target(std::string_view target, Request& request) {
  const auto url = boost::urls::parse_origin_form(target);
  if (!url) return false;
  for (std::string segment : url->segments()) request.path.push_back(std::move(segment));
  for (auto parameter : url->params()) request.query.emplace(parameter.key, parameter.value);
  return true;
}

std::vector<std::string> query_names(std::string_view target) {
  const boost::urls::url_view url = boost::urls::parse_origin_form(target).value();
  std::vector<std::string> names;
  for (auto parameter : url.params()) {
    // As after a `?` or an `&` that nothing follows.
    if (!parameter.key.empty() || parameter.has_value) names.push_back(std::move(parameter.key));
  }
  return names;
}

std::string percent_decode(std::string_view text) {
  const auto encoded = boost::urls::make_pct_string_view(text);
  if (!encoded) throw Failure(Errc::invalid_request, "a % must be followed by two hex digits");
  return encoded->decode({true, false, false});
}

}  // namespace airlock::http
