#include <fmt/format.h>

#include <ranges>

#include "base/crypto.hpp"
#include "http/authentication.hpp"
#include "http/e2b/names.hpp"
#include "http/e2b/snapshots.hpp"
#include "http/e2b/template_call.hpp"
#include "http/e2b/template_plan.hpp"
#include "images/build/build_plan.hpp"

namespace airlock::http::e2b {
namespace {

constexpr std::size_t template_name_bytes_max = 1024;
constexpr std::size_t files_hash_bytes_max = 128;
constexpr std::uint64_t log_entries_per_answer = 250;
constexpr std::chrono::hours upload_url_lifetime{1};

AnnouncedBuilds& announced_in(const Call& call) { return call.core.templates().announced_builds(); }

std::string build_id_in(const Call& call) {
  return std::string(build_id_prefix) + call.parameters.at("build");
}

/// Each version of the SDKs sends one of three members.
std::vector<std::string> read_build_names(const Field& body) {
  constexpr std::size_t names_max = 64;
  const Field list = body["names"];
  if (!list || list.array().empty()) {
    return {body[body["alias"] && !body["name"] ? "alias" : "name"].text(template_name_bytes_max)};
  }
  if (list.array().size() > names_max) list.refuse("may have at most 64 elements");
  std::vector<std::string> names;
  for (const Json& name : list.array())
    names.push_back(list.part(name).text(template_name_bytes_max));
  return names;
}

Task<Response> announce_build(const Call& call) {
  const Json json = call.json_body();
  const Field body(json);
  if (body["maxCpuCount"] || body["maxMemoryMB"]) {
    throw unsupported("Resizable templates are", "leave out the maximum CPU count and memory");
  }
  refuse_other_members(body,
                       {"name", "alias", "names", "tags", "cpuCount", "memoryMB", "minFreeDiskMb"});
  const auto quantity = [&](const char* member) -> std::optional<int> {
    if (!body[member]) return std::nullopt;
    return static_cast<int>(body[member].integer(0, INT32_MAX / 2));
  };
  const std::vector<std::string> names = read_build_names(body);
  const std::string& written = names.front();
  const auto [name, tag] = TemplateName::parse(written);
  if (co_await find_snapshot(call, written)) {
    throw Failure(Errc::conflict, "a snapshot has this name; give the template another");
  }
  co_await call.core.templates().require_name_usable({call.caller.tenant, name});
  std::vector<std::string> tags = read_template_tags(body["tags"]);
  if ((written != name || tags.empty()) && std::ranges::count(tags, tag) == 0) {
    tags.insert(tags.begin(), tag);
  }
  for (const std::string& other : names | std::views::drop(1)) {
    if (TemplateName::parse(other).name != name)
      throw unsupported("One build for several templates is");
    tags.push_back(TemplateName::parse(other).tag);
  }
  const std::string id = announced_in(call).announce(
      call.caller, {.name = name,
                    .tags = tags,
                    .size = {quantity("cpuCount"), quantity("memoryMB")},
                    .free_disk_mib = quantity("minFreeDiskMb").value_or(0)});
  co_return json_response(202, {{"templateID", name},
                                {"buildID", shown_build_id(id)},
                                {"public", false},
                                {"names", Json::array({name})},
                                {"aliases", Json::array({name})},
                                {"tags", shown_tags(tags)}});
}

const std::string& files_hash_in(const Call& call) {
  const std::string& hash = call.parameters.at("hash");
  const auto is_plain = [](unsigned char letter) { return std::isalnum(letter) != 0; };
  if (hash.size() <= files_hash_bytes_max && std::ranges::all_of(hash, is_plain)) return hash;
  throw Failure(Errc::invalid_request, "a files hash has up to 128 letters and digits");
}

std::string upload_grant(const std::string& tenant, const std::string& hash) {
  return fmt::format("template files\n{}\n{}", hash, tenant);
}

Task<Response> offer_upload(const Call& call) {
  const std::string& hash = files_hash_in(call);
  const bool present = co_await announced_in(call).has_files(call.caller, hash);
  const AttachmentToken token = call.credentials.attachment_token(
      upload_grant(call.caller.tenant, hash), call.credentials.token_of(call.caller),
      upload_url_lifetime);
  // Also if they are present, since the client may want to replace them.
  const std::string url = fmt::format("{}/templates/uploads/{}?tenant={}&token={}", call.origin(),
                                      hash, to_hex(call.caller.tenant), token.text);
  co_return json_response(201, {{"present", present}, {"url", url}});
}

Task<Response> receive_upload(const Call& call) {
  const std::string& hash = files_hash_in(call);
  const Caller caller{from_hex(call.query("tenant").value_or("")).value_or("")};
  const ApiToken* source = call.credentials.source_of_attachment(call.query("token").value_or(""),
                                                                 upload_grant(caller.tenant, hash));
  if (source == nullptr) {
    throw Failure(Errc::unauthorized, "the upload's URL is wrong or has expired; build again");
  }
  bind_to_token(call.core, call.request, *source);
  co_await announced_in(call).receive_files(caller, hash, call.request.read_body);
  co_return Response{204};
}

Task<Response> start_announced_build(const Call& call) {
  const Json json = call.json_body();
  co_await announced_in(call).start(call.caller, call.parameters.at("name"), build_id_in(call),
                                    read_template_plan(Field(json)));
  co_return Response{202};
}

const char* shown_level(LogLevel level) {
  if (level == LogLevel::info) return "info";
  return level == LogLevel::warning ? "warn" : "error";
}

Task<BuildRecord> started_build(BuildQueue& builds, TemplateKey key, std::string id) try {
  co_return co_await builds.get(std::move(key), std::move(id));
} catch (const Failure& failure) {
  if (error_of(failure).code != Errc::not_found) throw;
  throw Failure(Errc::not_found,
                "there is no such build; one that was never started is forgotten after two hours, "
                "or when the server restarts");
}

Task<Response> report_build(const Call& call) {
  if (call.query("level")) throw unsupported("Filtering a build's log by level is");
  const std::string& name = call.parameters.at("name");
  const std::string id = build_id_in(call);
  Json answer{{"templateID", name},
              {"buildID", shown_build_id(id)},
              {"status", "waiting"},
              {"logs", Json::array()},
              {"logEntries", Json::array()}};
  if (announced_in(call).is_waiting(call.caller, name, id)) co_return json_response(200, answer);

  BuildQueue& builds = call.core.templates().builds();
  const BuildRecord build = co_await started_build(builds, {call.caller.tenant, name}, id);
  answer["status"] = shown_build_status(build);
  if (build.error) answer["reason"]["message"] = *build.error;
  if (!build.failed_stage.empty()) answer["reason"]["step"] = build.failed_stage;
  const std::vector<LogLine> lines = co_await builds.read_lines(
      id, call.query_number("logsOffset").value_or(0),
      std::min(call.query_number("limit").value_or(UINT64_MAX), log_entries_per_answer));
  for (const LogLine& line : lines) {
    answer["logs"].push_back(line.text);
    answer["logEntries"].push_back(
        {{"timestamp", line.at}, {"level", shown_level(line.level)}, {"message", line.text}});
  }
  co_return json_response(200, answer);
}

}  // namespace

std::vector<Route> template_build_routes() {
  return {
      Route{"POST", "/v2/templates", announce_build}.routed(Routing::build),
      Route{"POST", "/v3/templates", announce_build}.routed(Routing::build),
      Route{"GET", "/templates/{name}/files/{hash}", offer_upload}.routed(Routing::build),
      Route{"PUT",
            "/templates/uploads/{hash}",
            receive_upload,
            Access::anyone,
            {layer_bytes_max, true}}
          .routed(Routing::build),
      Route{"POST", "/v2/templates/{name}/builds/{build}", start_announced_build}.routed(
          Routing::build, "build"),
      Route{"GET", "/templates/{name}/builds/{build}/status", report_build, Access::reader}.routed(
          Routing::build, "build")};
}

}  // namespace airlock::http::e2b
