#include <fmt/core.h>

#include <ctime>

#include "http/native/file_call.hpp"
#include "http/native/representations.hpp"

namespace airlock::http::native {
namespace {

constexpr std::size_t tracked_roots_max = 16;
constexpr std::size_t globs_max = 64;
constexpr std::size_t glob_bytes_max = 256;
constexpr std::size_t change_cursor_bytes_max = 64;

std::string read_glob(const Field& field) {
  std::string glob = field.text(glob_bytes_max);
  if (glob.empty()) field.refuse("may not have an empty glob");
  return glob;
}

std::vector<std::string> read_strings(const Field& field, std::size_t count_max,
                                      std::string (*read_item)(const Field&)) {
  std::vector<std::string> items;
  if (!field) return items;
  if (field.array().size() > count_max) {
    field.refuse(fmt::format("may have at most {} entries", count_max));
  }
  for (const Json& item : field.array()) items.push_back(read_item(field.part(item)));
  return items;
}

Instant read_time(const Field& field) {
  std::string text = field.text(SIZE_MAX);
  for (char& letter : text) letter = letter == ' ' ? 'T' : static_cast<char>(std::toupper(letter));
  std::tm parts{};
  const char* rest = strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S", &parts);
  Duration fraction{};
  if (rest != nullptr && *rest == '.') {
    for (int scale = 100; std::isdigit(static_cast<unsigned char>(*++rest)) != 0; scale /= 10) {
      fraction += Duration((*rest - '0') * scale);
    }
  }
  if (rest != nullptr) rest = strptime(rest, "%z", &parts);
  if (rest == nullptr || *rest != 0) field.refuse("must be a time such as 2026-01-31T12:00:00Z");
  const std::chrono::seconds zone(parts.tm_gmtoff);
  return Instant(std::chrono::seconds(timegm(&parts)) - zone + fraction);
}

ChangeQuery read_change_query(const Field& body) {
  ChangeQuery query;
  if (const Field window = body["window_seconds"]) {
    query.window = std::chrono::seconds(window.integer(1, UINT32_MAX));
  }
  if (body["since"]) query.since = read_time(body["since"]);
  if (body["cursor"]) query.cursor = body["cursor"].text(change_cursor_bytes_max);
  if (query.cursor && (query.cursor->find('-') == std::string::npos ||
                       query.cursor->find_first_not_of("0123456789-") != std::string::npos)) {
    body["cursor"].refuse("must be the cursor of an earlier answer");
  }
  if ((query.window && query.since) || (query.cursor && (query.window || query.since))) {
    throw InvalidRequest(400, "give at most one of window_seconds, since and cursor");
  }
  return query;
}

Json describe_tracking(const TrackingState& state) {
  Json answer{{"monitoring_enabled", state.enabled}};
  if (state.enabled) answer["observed_since"] = describe_guest_time(state.observed_since_ms);
  return answer;
}

Json describe_modified(const ModifiedFiles& modified) {
  Json answer = describe_tracking(modified.state);
  answer["overflowed"] = modified.state.overflowed;
  if (modified.state.enabled) {
    answer["retained_since"] = describe_guest_time(modified.state.retained_since_ms);
    answer["cursor"] = modified.state.cursor;
  }
  Json& files = answer["files"] = Json::array();
  for (const ModifiedFile& file : modified.files) {
    files.push_back({{"path", file.path},
                     {"root", file.root},
                     {"last_modified_at", describe_guest_time(file.modified_ms)},
                     {"kinds", file.kinds}});
  }
  return answer;
}

// SPACE requires an Idempotency-Key on enabling and disabling, but does not remember it.
void require_key(const Call& call) { std::ignore = call.idempotency({}); }

Task<Response> enable_changes(const Call& call) {
  const Json json = call.optional_json_body();
  const Field body(json);
  const FileScope scope = read_file_scope(call, body);
  const TrackingSpec spec{read_strings(body["roots"], tracked_roots_max, read_file_path),
                          read_strings(body["include_globs"], globs_max, read_glob),
                          read_strings(body["exclude_globs"], globs_max, read_glob),
                          read_flag(body["use_default_excludes"], true)};
  require_key(call);
  TrackingState state;
  if (read_flag(body["enabled"], true)) {
    state = co_await call.core.files().enable_tracking(scope, spec);
  } else {
    co_await call.core.files().disable_tracking(scope);
  }
  co_return json_response(200, describe_tracking(state));
}

Task<Response> disable_changes(const Call& call) {
  const Json json = call.optional_json_body();
  require_key(call);
  co_await call.core.files().disable_tracking(read_file_scope(call, Field(json)));
  co_return json_response(200, {{"ok", true}});
}

Task<Response> list_modified(const Call& call) {
  const Json json = call.optional_json_body();
  const Field body(json);
  const ModifiedFiles modified =
      co_await call.core.files().modified(read_file_scope(call, body), read_change_query(body));
  co_return co_await blocking(call.core.runtime().pool,
                              [&] { return json_response(200, describe_modified(modified)); });
}

Task<Response> create_watch_session(const Call& call) {
  const Json json = call.json_body();
  const Field body(json);
  const FileScope scope = read_file_scope(call, body);
  const SessionTarget target{.path = read_file_path(body["path"]),
                             .recursive = read_flag(body["recursive"]),
                             .user = scope.user};
  const Session session = co_await call.core.sessions().create(
      call.caller, call.idempotency(target), scope.sandbox, SessionKind::file_watch, target);
  co_return json_response(201, describe_session(call, session));
}

}  // namespace

std::vector<Route> file_change_routes() {
  const std::string sandbox = "/sandboxes/{sandbox_id}";
  return {{"POST", sandbox + "/files:changes_enable", enable_changes},
          {"POST", sandbox + "/files:changes_disable", disable_changes},
          {"POST", sandbox + "/files:modified", list_modified},
          {"POST", sandbox + "/file-watch-sessions", create_watch_session}};
}

}  // namespace airlock::http::native
