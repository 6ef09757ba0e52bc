#include <set>

#include <fmt/core.h>

#include "cli/commands/history/open_archive.hpp"
#include "cli/commands/templates/template_build.hpp"
#include "cli/flags/subcommand.hpp"
#include "cli/terminal/terminal.hpp"
#include "images/image_checks.hpp"
#include "images/templates.hpp"

namespace airlock::cli {
namespace {

constexpr std::size_t short_digest_bytes = 19;

struct TemplateOptions {
  std::string data_dir;
  std::string reference;
  std::string tag;
  bool only_checks = false;
  TemplateBuildOptions build;
};

int list_templates(ApiClient& client) {
  std::vector<std::array<std::string, 4>> rows{{"TEMPLATE", "DIGEST", "SIZE", "BUILT"}};
  for (Json cursor = ""; cursor.is_string();) {
    const Json page = client.call({"GET", "/v1/templates?cursor=" + cursor.get<std::string>()});
    for (const Json& each : page.at("data")) {
      for (const Json& variant : each.at("variants")) {
        const std::string reference = variant.at("reference");
        const std::size_t at = reference.find('@');
        rows.push_back(
            {reference.substr(0, at == std::string::npos ? at : at + 1 + short_digest_bytes),
             variant.at("content_hash").get<std::string>().substr(0, short_digest_bytes),
             fmt::format("{:.1f} MiB", variant.at("artifact_size_bytes").get<double>() / 0x100000),
             variant.at("built_at")});
      }
    }
    cursor = page.at("next_cursor");
  }
  std::size_t width = 0;
  for (const auto& row : rows) width = std::max(width, row[0].size());
  for (const auto& [reference, digest, size, built] : rows) {
    fmt::print("{:{}}  {:19}  {:>11}  {}\n", reference, width, digest, size, built);
  }
  return 0;
}

Json find_release(ApiClient& client, const TemplateReference& reference) {
  client.call({"GET", operator_api + "/templates/" + reference.name});
  for (const Json& release : client.call({"GET", operator_api + "/template-releases"})) {
    const auto tags = release.at("tags").get<std::set<std::string>>();
    if (release.at("template_name") == reference.name &&
        (reference.digest_prefix.empty() ? tags.contains(reference.tag)
                                         : release.at("content_hash")
                                               .get<std::string>()
                                               .starts_with(reference.digest_prefix))) {
      return release;
    }
  }
  throw Failure(Errc::not_found,
                "there is no release '" + reference.text() + "'; see `airlock template ls`");
}

std::string path_of(const Json& release) {
  return operator_api + "/template-releases/" + release.at("id").get<std::string>();
}

int remove_template(ApiClient& client, const std::string& text) {
  const TemplateReference reference = TemplateReference::parse(text);
  const std::string path = operator_api + "/templates/" + reference.name;
  if (text == reference.name) {
    client.call({"DELETE", path});
    return 0;
  }
  const Json release = find_release(client, reference);
  if (reference.digest_prefix.empty()) {
    client.call({"DELETE", path + "/tags/" + reference.tag});
    if (release.at("tags").size() > 1) return 0;
  }
  client.call({"DELETE", path_of(release)});
  return 0;
}

int tag_release(ApiClient& client, const TemplateOptions& options) {
  const TemplateReference reference = TemplateReference::parse(options.reference);
  std::string tag = options.tag;
  if (tag.starts_with(reference.name + ':')) tag.erase(0, reference.name.size() + 1);
  client.call({"PUT", path_of(find_release(client, reference)) + "/tag", {{"tag", tag}}});
  return 0;
}

int refresh_stock_templates(ApiClient& client, bool only_checks) {
  if (!only_checks) fmt::print(stderr, "Looking for updates. A rebuild can take minutes.\n");
  const Json answer = client.call(
      {"POST", operator_api + "/stock-templates:" + (only_checks ? "check" : "refresh")});
  const char* outcome = only_checks ? "has updates" : "has been rebuilt";
  for (const Json& part : answer.at("parts")) {
    fmt::print("{} {}\n", part.at("name").get<std::string>(),
               part.at("updates").empty() ? "is up to date" : outcome);
    for (const Json& update : part.at("updates")) {
      fmt::print("  {} {} -> {}\n", update.value("package", ""), update.value("installed", ""),
                 update.value("available", ""));
    }
  }
  return 0;
}

int verify_template_files(const std::string& data_dir) {
  const DataDirectory data = existing_data_directory(data_dir);
  const ImageReport report = check_images(data.templates(), data.images());
  for (const Path& file : report.damaged) complain(file.string() + " is damaged");
  if (!report.damaged.empty()) return 1;
  fmt::print("OK: {} layers and boot files\n", report.files);
  return 0;
}

void add_build_options(CLI::App& build, TemplateBuildOptions& options) {
  const auto add = [&](const char* name, const char* value_name, auto& value, const char* help) {
    return build.add_option(name, value, help)->type_name(value_name)->allow_extra_args(false);
  };
  add("name", "NAME[:TAG]", options.reference, "The template; the tag is latest by default")
      ->required();
  CLI::Option* context =
      add("context", "DIR", options.context, "The folder with the files to build from");
  CLI::Option* file = add("-f,--file", "FILE", options.dockerfile, "A Dockerfile elsewhere");
  CLI::Option* arguments = add("--build-arg", "NAME=VALUE", options.arguments,
                               "Set an ARG, or a Compose variable; repeatable");
  CLI::Option* target =
      add("--target", "STAGE", options.target, "Build this stage of the Dockerfile");
  CLI::Option* secrets = add("--build-secret", "id=ID,src=FILE", options.build_secrets,
                             "For RUN --mount=type=secret, or with env=VARIABLE; repeatable");
  CLI::Option* compose = add("--compose", "FILE", options.compose,
                             "Build a sandbox that runs a Compose file's services")
                             ->excludes(file, target);
  CLI::Option* image = add("--image", "IMAGE", options.image,
                           "Build from a registry's image, an OCI layout or a saved archive")
                           ->excludes(context, file, arguments, target, secrets, compose);
  add("--recipe", "FILE", options.recipe, "Build from a recipe in JSON")
      ->excludes(context, file, arguments, target, secrets, compose, image);
  build.add_flag("--no-cache", options.ignores_cache, "Run every step again");
  build.add_flag("--steps,!--no-steps", options.steps,
                 "Whether the template's sandboxes take steps, unless their create says");
  add_network_flags(build, options.network);
  add("--registry-user", "NAME", options.registry_user,
      "Log in with this and AIRLOCK_REGISTRY_PASSWORD")
      ->envname("AIRLOCK_REGISTRY_USER");
  add("--registry-mirror", "HOST", options.registry_mirrors, "Try this registry first; repeatable")
      ->envname("AIRLOCK_REGISTRY_MIRROR");
  build.add_flag("--insecure-registry", options.insecure_registry,
                 "Accept plain HTTP and any certificate");
  CLI::Option* start =
      add("--start", "COMMAND", options.start, "A service that runs in every new sandbox");
  build
      .add_flag("--entrypoint", options.runs_entrypoint,
                "Run the image's ENTRYPOINT and CMD as that service")
      ->excludes(start);
  build.add_flag("--systemd", options.boots_systemd, "Boot systemd, with its enabled units");
  add("--ready", "COMMAND", options.ready, "Succeeds once that service is ready");
  add("--ready-timeout", "SECONDS", options.ready_timeout_seconds, "How long that may take")
      ->capture_default_str();
  add("--vcpu", "N", options.vcpu, "The build's and the template's size");
  add("--memory-mib", "MIB", options.memory_mib, "Its memory");
  add("--disk-mib", "MIB", options.disk_mib, "Its disk");
  build.footer(
      "Examples:\n"
      "  airlock template build app . --internet\n"
      "  airlock template build python --image python:3.12-slim");
}

}  // namespace

void add_template_command(CLI::App& app, Action& chosen) {
  const auto options = std::make_shared<TemplateOptions>();
  CLI::App& group =
      *app.add_subcommand("template", "Build, list, tag, refresh and remove templates");
  group.require_subcommand(1);
  const auto add = [&](const char* name, const char* help,
                       const std::function<int(const Endpoint&, ApiClient&)>& work) -> CLI::App& {
    CLI::App& command = *group.add_subcommand(name, help);
    add_data_dir(command, options->data_dir, "Use the server that runs on this directory");
    command.callback([&chosen, options, work] {
      chosen = [options, work] {
        const Endpoint server = locate_server(options->data_dir);
        ApiClient client(server, nullptr);
        return work(server, client);
      };
    });
    return command;
  };

  add_build_options(
      add("build", "Build a template from a Dockerfile, an image, a recipe or a Compose file",
          [options](const Endpoint& server, ApiClient& /*client*/) {
            return build_template(server, options->build);
          }),
      options->build);
  add("ls", "List the templates",
      [](const Endpoint& /*server*/, ApiClient& client) { return list_templates(client); });
  add("refresh", "Rebuild the kernel and the stock templates with Debian's updates",
      [options](const Endpoint& /*server*/, ApiClient& client) {
        return refresh_stock_templates(client, options->only_checks);
      })
      .add_flag("--check", options->only_checks, "Only list the updates");
  add("rm", "Remove a template, a tag or a release; its sandboxes live on",
      [options](const Endpoint& /*server*/, ApiClient& client) {
        return remove_template(client, options->reference);
      })
      .add_option("template", options->reference, "NAME, NAME:TAG or NAME@DIGEST")
      ->required();
  for (const bool shares : {true, false}) {
    add(shares ? "share" : "unshare",
        shares ? "Let every tenant use a template, as an operator" : "Stop sharing a template",
        [options, shares](const Endpoint& /*server*/, ApiClient& client) {
          const std::string name = TemplateReference::parse(options->reference).name;
          if (name != options->reference)
            throw Failure(Errc::invalid_request,
                          "a template is shared with all its tags, so give only its name");
          client.call({"PATCH", (operator_api + "/templates/").append(name), {{"shared", shares}}});
          return 0;
        })
        .add_option("template", options->reference, "NAME")
        ->required();
  }
  add("prune", "Free the disk that the cached steps of Dockerfiles take",
      [](const Endpoint& /*server*/, ApiClient& client) {
        client.call({"DELETE", operator_api + "/build-cache"});
        return 0;
      });
  CLI::App& tag = add("tag", "Put a tag on a release",
                      [options](const Endpoint& /*server*/, ApiClient& client) {
                        return tag_release(client, *options);
                      });
  tag.add_option("release", options->reference, "NAME:TAG or NAME@DIGEST")->required();
  tag.add_option("tag", options->tag, "The tag to set or move")->required();
  CLI::App& verify =
      *group.add_subcommand("verify", "Check the layers and boot files against their digests");
  add_data_dir(verify, options->data_dir, "The directory to read; a server may run on it");
  verify.callback([&chosen, options] {
    chosen = [options] { return verify_template_files(options->data_dir); };
  });
}

}  // namespace airlock::cli
