#include "images/templates.hpp"

#include <algorithm>

namespace airlock {
namespace {

bool is_template_word(std::string_view text, std::size_t size_max) {
  return !text.empty() && text.size() <= size_max && std::ranges::all_of(text, [](char character) {
    return std::isalnum(static_cast<unsigned char>(character)) != 0 || character == '.' ||
           character == '_' || character == '-';
  });
}

bool is_digest_prefix(std::string_view text) {
  constexpr std::string_view algorithm = "sha256:";
  if (!text.starts_with(algorithm)) return false;
  text.remove_prefix(algorithm.size());
  return text.size() >= 12 && text.size() <= 64 &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

}  // namespace

TemplateReference TemplateReference::parse(std::string_view text, std::string tenant) {
  const std::size_t separator = text.find_first_of(":@");
  TemplateReference reference{.name = std::string(text.substr(0, separator)),
                              .tenant = std::move(tenant)};
  bool valid =
      is_template_word(reference.name, 255) && reference.name != "." && reference.name != "..";
  if (separator != std::string_view::npos && text[separator] == '@') {
    reference.digest_prefix = text.substr(separator + 1);
    valid = valid && is_digest_prefix(reference.digest_prefix);
  } else if (separator != std::string_view::npos) {
    reference.tag = text.substr(separator + 1);
    valid = valid && is_template_word(reference.tag, 128) && reference.tag.front() != '.' &&
            reference.tag.front() != '-';
  }
  if (valid) return reference;
  throw Failure(Errc::invalid_request,
                "a template is written as name, name:tag or name@sha256:<12 to 64 hex digits>",
                {{"field", "template"}});
}

}  // namespace airlock
