#include "cli/commands/templates/template_build.hpp"

#include <fmt/core.h>

#include "base/untrusted_json.hpp"
#include "cli/commands/templates/build_context.hpp"
#include "cli/flags/network_flags.hpp"
#include "cli/terminal/terminal.hpp"
#include "images/build/dockerfile.hpp"
#include "images/templates.hpp"

namespace airlock::cli {
namespace {

constexpr const char* password_variable = "AIRLOCK_REGISTRY_PASSWORD";
constexpr std::uintmax_t text_bytes_max = 2 * 1024 * 1024;
constexpr std::int64_t mib = 1024 * 1024;

[[noreturn]] void refuse(const std::string& message) {
  throw Failure(Errc::invalid_request, message);
}

std::string read_text(const Path& file) {
  if (is_regular_file(file) && file_size(file) > text_bytes_max)
    refuse(file.string() + " is too large");
  const std::optional<std::string> text = read_file(file);
  if (!text) refuse("there is no file " + file.string());
  if (text->find('\0') != std::string::npos) refuse(file.string() + " is not text in UTF-8");
  return *text;
}

std::string upload(ApiClient& client, const File& file) {
  return client.call({.method = "POST", .path = operator_api + "/blobs", .upload = &file})
      .at("sha256");
}

Json read_image(ApiClient& client, const std::string& image) {
  std::string path = image;
  for (const std::string_view transport : {"oci:", "oci-archive:", "docker-archive:"}) {
    if (image.starts_with(transport)) path = image.substr(transport.size());
  }
  if (is_regular_file(Path(path)))
    return {{"archive_sha256", upload(client, File(path, O_RDONLY))}};
  if (exists(Path(path) / "oci-layout")) {
    return {{"archive_sha256", upload(client, archive_folder(path, IgnoreRules()))}};
  }
  if (path != image || path.starts_with('/') || path.starts_with('.') || path.ends_with(".tar")) {
    refuse("there is no image archive or OCI layout at " + path);
  }
  return {{"reference", image.starts_with("docker://") ? image.substr(9) : image}};
}

Variables read_arguments(const std::vector<std::string>& pairs) {
  Variables arguments;
  for (const std::string& pair : pairs) {
    const std::size_t equals = pair.find('=');
    const char* inherited = std::getenv(pair.c_str());
    if (equals == std::string::npos && inherited == nullptr) {
      refuse("--build-arg takes NAME=VALUE, or the name of a variable that is set");
    }
    arguments[pair.substr(0, equals)] =
        equals == std::string::npos ? inherited : pair.substr(equals + 1);
  }
  return arguments;
}

Json read_dockerfile(ApiClient& client, const TemplateBuildOptions& options) {
  const Path context = options.context.empty() ? "." : options.context;
  if (!is_directory(context)) {
    refuse(context.string() + " is not a folder; name a Dockerfile with --file");
  }
  const Path file = options.dockerfile.empty() ? context / "Dockerfile" : Path(options.dockerfile);
  const Dockerfile dockerfile{read_text(file), "to be uploaded", read_arguments(options.arguments)};
  // Parse first: a mistake then shows before a long upload, and a Dockerfile that copies nothing
  // needs no upload.
  const BuildPlan plan = plan_dockerfile(dockerfile);
  for (const BuildStep& step : plan.steps) {
    if (attempt([&] { return Json(step.words).dump(); }).error() != nullptr) {
      refuse(step.title + ": this is not UTF-8");
    }
  }
  // Whatever is left that is not UTF-8 lies in comments.
  Json body{{"text", Json::parse(to_text(dockerfile.text))}, {"build_args", dockerfile.arguments}};
  if (std::ranges::any_of(plan.steps, [](const BuildStep& step) { return !step.blob.empty(); })) {
    const IgnoreRules ignored = read_ignore_rules(context, file);
    body["context_sha256"] = upload(client, archive_folder(context, ignored));
  }
  return body;
}

Json settings_of(const TemplateBuildOptions& options) {
  Json body{{"force", options.ignores_cache},

            {"registry",
             {{"mirrors", options.registry_mirrors}, {"insecure", options.insecure_registry}}}};
  body.update(network_fields(options.network));
  if (!options.registry_user.empty()) {
    const char* password = std::getenv(password_variable);
    if (password == nullptr) refuse(fmt::format("--registry-user needs {}", password_variable));
    body["registry"].update({{"username", options.registry_user}, {"password", password}});
  }
  if (!options.start.empty()) {
    body["start"] = {{"command", options.start},
                     {"ready_command", options.ready},
                     {"ready_timeout_seconds", options.ready_timeout_seconds}};
  }
  if (options.vcpu) body["build_config"]["vcpu"] = *options.vcpu;
  if (options.memory_mib) body["build_config"]["memory_bytes"] = *options.memory_mib * mib;
  if (options.disk_mib) body["build_config"]["disk_bytes"] = *options.disk_mib * mib;
  return body;
}

/// Prints a build's log until it ends, and returns the last line.
std::string show_log(ApiClient& client, const std::string& build) {
  std::uint64_t offset = 0;
  std::string line;
  std::string last_line;
  client.persist([&] {
    client.download(fmt::format("{}/log?offset={}", build, offset), [&](std::string_view part) {
      offset += part.size();
      for (const char letter : part) {
        if (letter != '\n' && letter != '\r') {
          line += letter == '\t' ? ' ' : letter;
        } else if (!line.empty()) {
          last_line = std::exchange(line, {});
          complain(last_line);
        }
      }
    });
  });
  return last_line;
}

}  // namespace

int build_template(const Endpoint& server, const TemplateBuildOptions& options) {
  const TemplateReference reference = TemplateReference::parse(options.reference);
  if (!reference.digest_prefix.empty()) refuse("name the template to build as NAME or NAME:TAG");
  ApiClient client(server, nullptr);
  Json body = settings_of(options);
  body["publish_tags"] = Json::array({reference.tag});
  if (!options.image.empty()) {
    body["recipe"]["origin"]["from_image"] = read_image(client, options.image);
  } else if (!options.recipe.empty()) {
    body["recipe"] = parse_untrusted_json(read_text(options.recipe));
  } else {
    body["dockerfile"] = read_dockerfile(client, options);
  }

  try {
    client.call({"POST", operator_api + "/templates", {{"name", reference.name}}});
  } catch (const Failure& failure) {
    const bool is_snapshots = reason_from(failure.error(), "").code == "snapshot_has_name";
    if (failure.code() != Errc::conflict || is_snapshots) throw;
  }
  const std::string builds = operator_api + "/templates/" + reference.name + "/builds";
  ApiClient follower(server, &interruption());
  const Json started = client.call({"POST", builds, body});
  const std::string build = builds + '/' + started.at("job_id").get<std::string>();
  std::string last_line;
  try {
    last_line = show_log(follower, build);
  } catch (const Stopped&) {
    if (!started.value("shared", false)) client.call({"POST", build + ":cancel"});
    return interrupted_status();
  }

  const Json ended = client.call({"GET", build});
  if (ended.at("state") != "succeeded") {
    const Json& error = ended.at("error");
    const std::string message = error.is_string() ? error.get<std::string>() : "the build failed";
    if (!last_line.ends_with(message)) complain(message);
    return 1;
  }
  if (options.steps) {
    client.call({"PATCH",
                 operator_api + "/templates/" + reference.name,
                 {{"default_steps", *options.steps}}});
  }
  fmt::print("{}@{}\n", reference.name, ended.at("content_hash").get<std::string>());
  return 0;
}

}  // namespace airlock::cli
