#include "cli/commands/templates/template_build.hpp"

#include <fmt/core.h>

#include <boost/algorithm/string.hpp>

#include "base/untrusted_json.hpp"
#include "cli/commands/templates/build_context.hpp"
#include "cli/flags/network_flags.hpp"
#include "cli/terminal/terminal.hpp"
#include "events/template.hpp"
#include "images/templates.hpp"

namespace airlock::cli {
namespace {

constexpr const char* password_variable = "AIRLOCK_REGISTRY_PASSWORD";
constexpr std::uintmax_t text_bytes_max = 2 * 1024 * 1024;
constexpr std::int64_t mib = 1024 * 1024;

[[noreturn]] void refuse(const std::string& message) {
  throw Failure(Errc::invalid_request, message);
}

bool is_utf8(const std::string& text) {
  return attempt([&] { return Json(text).dump(); }).error() == nullptr;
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
    return {{"archive_sha256", upload(client, archive_folder(path, IgnoreRules()).tar)}};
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

/// As for `docker build --secret`: `id=ID`, with `src=FILE` or `env=VARIABLE`.
Variables read_build_secrets(const std::vector<std::string>& flags) {
  Variables secrets;
  for (const std::string& flag : flags) {
    Variables fields;
    std::vector<std::string> parts;
    for (const std::string& part : boost::split(parts, flag, boost::is_any_of(","))) {
      const std::size_t equals = std::min(part.find('='), part.size());
      fields[boost::trim_copy(part.substr(0, equals))] =
          part.substr(std::min(equals + 1, part.size()));
    }
    const std::string id = fields["id"];
    const std::string file = fields.contains("source") ? fields["source"] : fields["src"];
    const char* value = std::getenv((fields.contains("env") ? fields["env"] : id).c_str());
    if (id.empty() || (file.empty() && value == nullptr)) {
      refuse(
          "--build-secret takes id=ID,src=FILE, or id=ID,env=VARIABLE with a variable that is set");
    }
    secrets[id] = file.empty() ? value : read_text(file);
    if (!is_utf8(secrets[id])) refuse("the secret " + id + " is not text in UTF-8");
  }
  return secrets;
}

void add_context(ApiClient& client, const Path& folder, const IgnoreRules& ignored, Json& body) {
  const FolderArchive archive = archive_folder(folder, ignored);
  body.update({{"context_sha256", upload(client, archive.tar)}, {"context_key", archive.key}});
}

Json read_dockerfile(ApiClient& client, const TemplateBuildOptions& options, bool needs_context) {
  const Path context = options.context.empty() ? "." : options.context;
  if (!is_directory(context)) {
    refuse(context.string() + " is not a folder; name a Dockerfile with --file");
  }
  const Path file = options.dockerfile.empty() ? context / "Dockerfile" : Path(options.dockerfile);
  const std::string text = read_text(file);
  std::vector<std::string> lines;
  for (std::string line : boost::split(lines, text, boost::is_any_of("\r\n"))) {
    boost::erase_first(line, "\xEF\xBB\xBF");
    boost::trim_left(line);
    if (line.starts_with('#')) continue;
    if (!is_utf8(line)) refuse(file.string() + " is not UTF-8, in: " + to_text(line.substr(0, 80)));
    for (const char* word : {"copy", "add"})
      needs_context = needs_context || boost::istarts_with(line, word);
    needs_context = needs_context || line.find("--mount") != std::string::npos ||
                    boost::istarts_with(line, "onbuild");
  }
  // Whatever is left that is not UTF-8 lies in comments.
  Json body{{"text", Json::parse(to_text(text))},
            {"build_args", read_arguments(options.arguments)},
            {"secrets", read_build_secrets(options.build_secrets)},
            {"target", options.target}};
  if (needs_context) add_context(client, context, read_ignore_rules(context, file), body);
  return body;
}

Json read_compose_project(ApiClient& client, const TemplateBuildOptions& options) {
  const Path file = absolute(Path(options.compose));
  std::ignore = read_text(file);
  const Path folder = options.context.empty() ? file.parent_path() : Path(options.context);
  Json body{{"file", (relative(file.parent_path(), folder) / file.filename()).lexically_normal()},
            {"variables", read_arguments(options.arguments)},
            {"secrets", read_build_secrets(options.build_secrets)}};
  // A service may mount what its image leaves out, so .dockerignore applies only to its build.
  add_context(client, folder, IgnoreRules(), body);
  return body;
}

Json settings_of(const TemplateBuildOptions& options) {
  Json body{{"force", options.ignores_cache},
            {"systemd", options.boots_systemd},
            {"registry",
             {{"mirrors", options.registry_mirrors}, {"insecure", options.insecure_registry}}}};
  body.update(network_fields(options.network));
  if (!options.registry_user.empty()) {
    const char* password = std::getenv(password_variable);
    if (password == nullptr) refuse(fmt::format("--registry-user needs {}", password_variable));
    body["registry"].update({{"username", options.registry_user}, {"password", password}});
  }
  if (!options.start.empty() || options.runs_entrypoint) {
    body["start"] = {{"ready_command", options.ready},
                     {"ready_timeout_seconds", options.ready_timeout_seconds}};
    body["start"].update(options.runs_entrypoint ? Json{{"entrypoint", true}}
                                                 : Json{{"command", options.start}});
  } else if (!options.ready.empty()) {
    refuse("--ready needs --start or --entrypoint");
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

/// Returns the exit status, or no value if the build has to be repeated with its context.
std::optional<int> run_template_build(const Endpoint& server, const TemplateBuildOptions& options,
                                      bool needs_context) {
  const TemplateReference reference = TemplateReference::parse(options.reference);
  if (!reference.digest_prefix.empty()) refuse("name the template to build as NAME or NAME:TAG");
  ApiClient client(server, nullptr);
  Json body = settings_of(options);
  body["publish_tags"] = Json::array({reference.tag});
  if (!options.image.empty()) {
    body["recipe"]["origin"]["from_image"] = read_image(client, options.image);
  } else if (!options.recipe.empty()) {
    body["recipe"] = parse_untrusted_json(read_text(options.recipe));
  } else if (!options.compose.empty()) {
    body["compose"] = read_compose_project(client, options);
  } else {
    body["dockerfile"] = read_dockerfile(client, options, needs_context);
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
    // A Dockerfile that copies nothing needs no upload, unless its base copies for it.
    if (!needs_context && message.ends_with("has ONBUILD, so the build needs a context"))
      return std::nullopt;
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

}  // namespace

int build_template(const Endpoint& server, const TemplateBuildOptions& options) {
  if (const std::optional<int> status = run_template_build(server, options, false)) return *status;
  complain("Building again, with the context");
  return run_template_build(server, options, true).value();
}

}  // namespace airlock::cli
