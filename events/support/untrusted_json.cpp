#include "events/support/untrusted_json.hpp"

#include <fmt/core.h>

namespace airlock {
namespace {

// The library's callback parser could count depth too, but is quadratic in an array of objects.
class DepthLimitedParser : public nlohmann::detail::json_sax_dom_parser<Json> {
  using Base = nlohmann::detail::json_sax_dom_parser<Json>;

 public:
  using Base::Base;
  bool start_object(std::size_t size) { return enter() && Base::start_object(size); }
  bool start_array(std::size_t size) { return enter() && Base::start_array(size); }
  bool end_object() { return leave() && Base::end_object(); }
  bool end_array() { return leave() && Base::end_array(); }

  // The library's own message quotes the input, which may be a secret.
  static bool parse_error(std::size_t position, const std::string& /*token*/,
                          const std::exception& /*cause*/) {
    throw Failure(Errc::invalid_request,
                  fmt::format("the text is not valid JSON in UTF-8 (at byte {})", position));
  }

 private:
  bool enter() {
    if (++depth_ <= json_depth_max) return true;
    throw Failure(Errc::invalid_request,
                  fmt::format("JSON may be nested at most {} levels deep", json_depth_max));
  }
  bool leave() { return depth_-- > 0; }

  int depth_ = 0;
};

}  // namespace

Json parse_untrusted_json(std::string_view text) {
  // The library takes a NUL for the end of the text, and would ignore what follows.
  if (const std::size_t position = text.find('\0'); position != std::string_view::npos) {
    DepthLimitedParser::parse_error(position + 1, {}, {});
  }
  Json parsed;
  DepthLimitedParser parser(parsed);
  Json::sax_parse(text, &parser);
  return parsed;
}

}  // namespace airlock
