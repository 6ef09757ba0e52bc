#include "base/untrusted_json.hpp"

#include <fmt/core.h>

namespace airlock {
namespace {

// Limits depth and values. The library's callback parser could too, but takes quadratic time.
class LimitedParser : public nlohmann::detail::json_sax_dom_parser<Json> {
  using Base = nlohmann::detail::json_sax_dom_parser<Json>;

 public:
  LimitedParser(Json& parsed, std::size_t values_max) : Base(parsed), values_max_(values_max) {}

  bool null() { return count() && Base::null(); }
  bool boolean(bool value) { return count() && Base::boolean(value); }
  bool number_integer(Json::number_integer_t value) {
    return count() && Base::number_integer(value);
  }
  bool number_unsigned(Json::number_unsigned_t value) {
    return count() && Base::number_unsigned(value);
  }
  bool number_float(double value, const std::string& text) {
    return count() && Base::number_float(value, text);
  }
  bool string(std::string& value) { return count() && Base::string(value); }
  bool start_object(std::size_t size) { return count() && enter() && Base::start_object(size); }
  bool start_array(std::size_t size) { return count() && enter() && Base::start_array(size); }
  bool end_object() { return leave() && Base::end_object(); }
  bool end_array() { return leave() && Base::end_array(); }

  // The library's own message quotes the input, which may be a secret.
  static bool parse_error(std::size_t position, const std::string& /*token*/,
                          const std::exception& /*cause*/) {
    throw Failure(Errc::invalid_request,
                  fmt::format("the text is not valid JSON in UTF-8 (at byte {})", position));
  }

 private:
  bool count() {
    if (++values_ <= values_max_) return true;
    throw Failure(Errc::invalid_request,
                  fmt::format("JSON may hold at most {} values", values_max_));
  }
  bool enter() {
    if (++depth_ <= json_depth_max) return true;
    throw Failure(Errc::invalid_request,
                  fmt::format("JSON may be nested at most {} levels deep", json_depth_max));
  }
  bool leave() { return depth_-- > 0; }

  std::size_t values_max_;
  std::size_t values_ = 0;
  int depth_ = 0;
};

}  // namespace

Json parse_untrusted_json(std::string_view text, std::size_t values_max) {
  // The library takes a NUL for the end of the text, and would ignore what follows.
  if (const std::size_t position = text.find('\0'); position != std::string_view::npos) {
    LimitedParser::parse_error(position + 1, {}, {});
  }
  Json parsed;
  LimitedParser parser(parsed, values_max);
  Json::sax_parse(text, &parser);
  return parsed;
}

}  // namespace airlock
