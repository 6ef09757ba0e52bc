#include "http/native/file_call.hpp"
#include "http/native/step_fields.hpp"
#include "http/transport/syntax.hpp"

namespace airlock::http::native {
namespace {

Json describe_file_version(const std::optional<FileVersion>& version) {
  Json described = version;
  if (version) described.erase("path");
  return described;
}

Json describe_difference(const FileDifference& file) {
  const char* status = "modified";
  if (!file.before) status = "added";
  if (!file.after) status = "removed";
  return {{"path", file.path()},
          {"status", status},
          {"before", describe_file_version(file.before)},
          {"after", describe_file_version(file.after)},
          {"hunks", file.hunks},
          {"omitted", file.omitted}};
}

DiffQuery read_diff_query(const Request& request) {
  Json json{{"path", "/"}, {"names_only", "false"}};
  for (const auto& [name, value] : request.query) {
    const std::optional<std::uint64_t> number = parse_unsigned(value);
    json[name] = number && name != "path" ? Json(*number) : Json(path_from_bytes(value));
  }
  const Field asked(json);
  DiffQuery query{.from = read_step_number(asked["from"]),
                  .path = Path(read_file_path(asked["path"])).lexically_normal(),
                  .names_only = asked["names_only"].flag()};
  if (asked["to"]) query.to = read_step_number(asked["to"]);
  if (!query.path.starts_with('/')) asked["path"].refuse("must start with /");
  if (query.path.size() > 1 && query.path.ends_with('/')) query.path.pop_back();
  return query;
}

Task<Response> get_diff(const Call& call) {
  const std::vector<FileDifference> files = co_await call.core.files().diff(
      call.caller, call.sandbox_id(), read_diff_query(call.request));
  co_return co_await blocking(call.core.runtime().pool, [&] {
    Json described = Json::array();
    for (const FileDifference& file : files) described.push_back(describe_difference(file));
    return json_response(200, {{"files", std::move(described)}});
  });
}

}  // namespace

std::vector<Route> diff_routes() { return {{"GET", "/sandboxes/{sandbox_id}/diff", get_diff}}; }

}  // namespace airlock::http::native
