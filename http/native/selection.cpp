#include "http/native/selection.hpp"

#include "http/field.hpp"

namespace airlock::http::native {
namespace {

constexpr std::size_t query_items_max = 64;

[[noreturn]] void refuse_in_query(const char* name, const std::string& rule) {
  throw Failure(Errc::invalid_request, name + (' ' + rule), {{"field", name}});
}

SandboxPhase state_named(const Json& name) {
  std::ignore = Field(name, "state")
                    .choice({"creating", "starting", "running", "pausing", "paused", "resuming",
                             "suspending", "suspended", "restoring", "stopping", "stopped",
                             "failed", "deleting", "deleted"});
  return name.get<SandboxPhase>();
}

}  // namespace

std::vector<std::string> list_in_query(const Request& request, const char* name) {
  const auto given = request.query.find(name);
  if (given == request.query.end()) return {};
  std::vector<std::string> items(1);
  bool is_plain = false;
  for (const char letter : given->second) {
    if (std::exchange(is_plain, false) || (letter != '\\' && letter != ',')) {
      items.back() += letter;
    } else if (letter == ',') {
      items.emplace_back();
    } else {
      is_plain = true;
    }
  }
  if (items.size() > query_items_max) refuse_in_query(name, "may have at most 64 items");
  return items;
}

// A blank is refused too: it comes from a script's unset variable, and must not mean "all".
SandboxSelection read_selection(const Request& request) {
  SandboxSelection selection;
  for (const std::string& label : list_in_query(request, "label")) {
    const std::size_t equals = label.find('=');
    if (equals == std::string::npos) refuse_in_query("label", "must be KEY=VALUE");
    if (!selection.labels.emplace(label.substr(0, equals), label.substr(equals + 1)).second)
      refuse_in_query("label", "has a key twice");
  }
  for (const std::string& name : list_in_query(request, "state"))
    selection.states.push_back(state_named(name));
  if (const auto given = request.query.find("template"); given != request.query.end()) {
    if (given->second.empty() || given->second.find_first_of(":@") != std::string::npos)
      refuse_in_query("template", "must be a name, with no tag");
    selection.template_name = given->second;
  }
  if (const auto given = request.query.find("parent"); given != request.query.end()) {
    if (!is_id(given->second, id_prefix::sandbox))
      refuse_in_query("parent", "must be a sandbox's id");
    selection.parent = given->second;
  }
  if (const auto given = request.query.find("volume"); given != request.query.end()) {
    if (!is_id(given->second, id_prefix::volume))
      refuse_in_query("volume", "must be a volume's id");
    selection.volume = given->second;
  }
  return selection;
}

}  // namespace airlock::http::native
