#include "http/e2b/template_call.hpp"

#include "http/e2b/names.hpp"

namespace airlock::http::e2b {
namespace {

constexpr std::size_t tags_at_once_max = 64;
constexpr std::size_t tag_text_bytes_max = 1024;

}  // namespace

std::string shown_build_id(const std::string& id) { return id.substr(build_id_prefix.size()); }

// A queued build shows as `building`: to E2B, `waiting` means that the client has more to send.
const char* shown_build_status(const BuildRecord& build) {
  if (!build.ended()) return "building";
  return build.error ? "error" : "ready";
}

std::vector<std::string> read_template_tags(const Field& list) {
  if (!list) return {};
  if (list.array().size() > tags_at_once_max) list.refuse("may have at most 64 elements");
  std::vector<std::string> tags;
  for (const Json& element : list.array()) {
    tags.push_back(core_tag(list.part(element).text(tag_text_bytes_max)));
  }
  return tags;
}

Json shown_tags(const std::vector<std::string>& tags) {
  Json shown = Json::array();
  for (const std::string& tag : tags) shown.push_back(shown_tag(tag));
  return shown;
}

}  // namespace airlock::http::e2b
