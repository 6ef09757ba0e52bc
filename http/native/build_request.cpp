#include "http/native/build_request.hpp"

#include <fmt/format.h>

#include <boost/algorithm/string/replace.hpp>

#include "base/byte_order_mark.hpp"
#include "base/crypto.hpp"
#include "events/masking.hpp"
#include "http/native/errors.hpp"
#include "http/native/network_policy.hpp"

namespace airlock::http::native {
namespace {

using Words = std::vector<std::string>;

constexpr std::size_t name_bytes_max = 1024;
constexpr std::size_t command_bytes_max = 64 * 1024;
constexpr std::size_t dockerfile_bytes_max = 256 * 1024;
constexpr std::size_t inline_bytes_max = 1024 * 1024;
constexpr std::size_t list_length_max = 1024;
constexpr std::size_t services_max = 16;
constexpr std::size_t title_bytes_max = 200;
constexpr std::int64_t mib = 1024 * 1024;
constexpr const char* scratch_image = "docker.io/library/ubuntu:24.04";

std::string text_or_empty(const Field& field, std::size_t bytes_max = name_bytes_max) {
  return field ? field.text(bytes_max) : "";
}

std::string filled_text(const Field& field, std::size_t bytes_max = name_bytes_max) {
  std::string text = field.text(bytes_max);
  if (text.empty()) field.refuse("may not be empty");
  return text;
}

Words read_words(const Field& list) {
  if (!list) return {};
  if (list.array().size() > list_length_max) list.refuse("may have at most 1024 elements");
  Words words;
  for (const Json& element : list.array()) words.push_back(filled_text(list.part(element)));
  return words;
}

/// The name of the object's only member, which must be one of `members`.
std::string only_member(const Field& object, std::initializer_list<std::string_view> members) {
  if (object.object().size() != 1 ||
      std::ranges::count(members, object.object().begin()->first) == 0) {
    object.refuse(fmt::format("must have exactly one of {}", fmt::join(members, ", ")));
  }
  return object.object().begin()->first;
}

TemplateService read_ready_check(const Field& field) {
  TemplateService service{.ready_command = text_or_empty(field["ready_command"], command_bytes_max),
                          .user = text_or_empty(field["user"])};
  if (const Field timeout = field["ready_timeout_seconds"]) {
    service.ready_timeout_seconds = static_cast<int>(timeout.integer(1, 3600));
  }
  return service;
}

TemplateService read_service(const Field& field) {
  TemplateService service = read_ready_check(field);
  service.command = filled_text(field["command"], command_bytes_max);
  return service;
}

BuildStep as_root(std::string command) {
  return {.kind = StepKind::shell_run,
          .title = mask_passwords(command).substr(0, title_bytes_max),
          .words = {std::move(command)},
          .user = "root"};
}

std::string with_words(std::string command, const Field& list) {
  for (const std::string& word : read_words(list)) command += ' ' + quote_word(word);
  return command;
}

BuildStep read_run(const Field& field) {
  BuildStep step = as_root(filled_text(field["command"], command_bytes_max));
  if (field["user"]) step.user = filled_text(field["user"]);
  return step;
}

BuildStep read_env(const Field& field) {
  BuildStep step{StepKind::env};
  for (const auto& [name, value] : read_environment(field["vars"])) {
    step.title += (step.title.empty() ? "" : " ") + name;
    step.words.insert(step.words.end(), {name, value});
  }
  return step;
}

BuildStep read_copy(const Field& field) {
  const std::string destination = filled_text(field["dest"]);
  if (const Path name = Path(destination).filename(); name.empty() || name == "." || name == "..") {
    field["dest"].refuse("must name a file");
  }
  const Field bytes = field["inline_bytes_base64"];
  if (static_cast<bool>(bytes) == static_cast<bool>(field["blob_sha256"])) {
    field.refuse("must have exactly one of inline_bytes_base64, blob_sha256");
  }
  return {.kind = StepKind::write,
          .title = destination,
          .words = {destination},
          .blob = bytes ? "" : filled_text(field["blob_sha256"]),
          .content_base64 = bytes ? to_base64(bytes.base64(inline_bytes_max)) : ""};
}

BuildStep read_package_install(const Field& field) {
  static const Variables commands{
      {"apt", "apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y"},
      {"pip", "python3 -m pip install --no-cache-dir"},
      {"npm", "npm install"},
      {"npm_global", "npm install --global"}};
  const std::string manager = field["manager"].choice({"apt", "pip", "npm", "npm_global"});
  if (field["packages"].array().empty()) field["packages"].refuse("may not be empty");
  BuildStep step =
      as_root(with_words(with_words(commands.at(manager), field["extra_args"]), field["packages"]));
  step.title = mask_passwords(with_words(manager, field["packages"])).substr(0, title_bytes_max);
  return step;
}

BuildStep read_runtime(const Field& field) {
  const Field list = field["applications"];
  if (list.array().size() > services_max) list.refuse("may have at most 16 elements");
  BuildStep step{StepKind::services};
  for (const Json& element : list.array())
    step.services.push_back(read_service(list.part(element)));
  return step;
}

void add_step(const Field& field, std::size_t number, std::vector<BuildStep>& steps) {
  const std::string kind =
      only_member(field, {"run", "env", "copy", "package_install", "playwright_install",
                          "set_runtime", "clear_runtime"});
  const Field body = field[kind.c_str()];
  const auto add = [&](BuildStep step) {
    step.title =
        fmt::format("step {}: {}{}{}", number, kind, step.title.empty() ? "" : " ", step.title);
    steps.push_back(std::move(step));
  };
  if (kind == "run") add(read_run(body));
  if (kind == "env") add(read_env(body));
  if (kind == "copy") add(read_copy(body));
  if (kind == "package_install") add(read_package_install(body));
  if (kind == "set_runtime") add(read_runtime(body));
  if (kind == "clear_runtime") add({StepKind::services});
  if (kind == "playwright_install") {
    // Else they would go to root's home, where no other user finds them.
    add({.kind = StepKind::env, .words = {"PLAYWRIGHT_BROWSERS_PATH", "/opt/playwright"}});
    add(
        as_root(with_words("python3 -m pip install --no-cache-dir playwright && "
                           "python3 -m playwright install --with-deps",
                           body["browsers"])));
  }
}

BuildOrigin read_origin(const Field& field) {
  const std::string kind = only_member(field, {"from_template", "from_image", "from_scratch"});
  const Field body = field[kind.c_str()];
  if (kind == "from_scratch") return {OriginKind::registry, scratch_image};
  if (kind == "from_template") {
    const std::string base = body["base"].text(name_bytes_max);
    return {OriginKind::release, TemplateReference::parse(base).text()};
  }
  const std::string source = only_member(body, {"reference", "archive_sha256"});
  if (source == "reference") return {OriginKind::registry, filled_text(body["reference"])};
  return {.kind = OriginKind::archive, .blob = filled_text(body["archive_sha256"])};
}

RequestedSize read_build_config(const Field& field) {
  const auto in_units = [&](const char* member, std::int64_t unit) -> std::optional<int> {
    if (!field[member]) return std::nullopt;
    return static_cast<int>((field[member].integer(1, INT32_MAX * unit) + unit - 1) / unit);
  };
  return {in_units("vcpu", 1), in_units("memory_bytes", mib), in_units("disk_bytes", mib)};
}

BuildRequest read_recipe(const Field& recipe) {
  BuildRequest request{.plan = {.origin = read_origin(recipe["origin"]),
                                .size = read_build_config(recipe["build_config"])}};
  if (const Field description = recipe["metadata"]["description"]) {
    request.description = description.text(description_bytes_max);
  }
  const Field steps = recipe["steps"];
  if (!steps) return request;
  if (steps.array().size() > build_steps_max) steps.refuse("may have at most 500 elements");
  for (std::size_t index = 0; index < steps.array().size(); ++index) {
    add_step(Field(steps.array()[index], fmt::format("recipe.steps[{}]", index)), index + 1,
             request.plan.steps);
  }
  return request;
}

BuildOrigin read_context(OriginKind kind, const Field& field, const char* variables) {
  return {.kind = kind,
          .blob = text_or_empty(field["context_sha256"]),
          .blob_key = text_or_empty(field["context_key"]),
          .arguments = read_environment(field[variables]),
          .secrets = read_environment(field["secrets"])};
}

BuildRequest read_dockerfile(const Field& field) {
  BuildOrigin origin = read_context(OriginKind::dockerfile, field, "build_args");
  origin.target = text_or_empty(field["target"]);
  std::string& text = origin.reference = filled_text(field["text"], dockerfile_bytes_max);
  // BuildKit would keep a carriage return in a here-document, and see no lines with only those.
  text = without_byte_order_mark(std::move(text));
  boost::replace_all(text, "\r\n", "\n");
  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
  return {{origin}};
}

BuildRequest read_compose(const Field& field) {
  BuildOrigin origin = read_context(OriginKind::compose, field, "variables");
  origin.blob = filled_text(field["context_sha256"]);
  origin.reference = field["file"] ? filled_text(field["file"]) : "compose.yaml";
  const Path file = origin.reference;
  if (file.is_absolute() || std::ranges::count(file, "..") != 0 ||
      origin.reference.find(':') != std::string::npos) {
    field["file"].refuse("must be a path in the context, with no colon");
  }
  return {{origin}};
}

BuildStep read_start(const Field& field) {
  if (!field["entrypoint"] || !field["entrypoint"].boolean()) {
    return {.kind = StepKind::services,
            .title = "the start command",
            .services = {read_service(field)}};
  }
  if (field["command"]) field["command"].refuse("cannot be combined with entrypoint");
  return {.kind = StepKind::entrypoint,
          .title = "the image's ENTRYPOINT and CMD",
          .services = {read_ready_check(field)}};
}

RegistryAccess read_registry(const Field& field) {
  if (field["password"] && !field["username"]) field["password"].refuse("needs a username");
  return {text_or_empty(field["username"]), text_or_empty(field["password"], command_bytes_max),
          read_words(field["mirrors"]), field["insecure"] && field["insecure"].boolean()};
}

}  // namespace

BuildRequest read_build_request(const Field& body) {
  if (std::ranges::count(std::array{!body["recipe"], !body["dockerfile"], !body["compose"]},
                         false) != 1) {
    throw InvalidRequest(400, "a build needs exactly one of recipe, dockerfile and compose");
  }
  BuildRequest request;
  if (body["recipe"]) request = read_recipe(body["recipe"]);
  if (body["dockerfile"]) request = read_dockerfile(body["dockerfile"]);
  if (body["compose"]) request = read_compose(body["compose"]);
  BuildPlan& plan = request.plan;
  request.tags = read_words(body["publish_tags"]);
  plan.ignores_cache = body["force"] && body["force"].boolean();
  plan.registry = read_registry(body["registry"]);
  if (body["network_policy"]) plan.network = read_network_policy(body["network_policy"]);
  plan.secrets = read_attached_secrets(body["secrets"]);
  if (body["build_config"]) plan.size = read_build_config(body["build_config"]);
  if (body["start"] && body["compose"]) body["start"].refuse("cannot be combined with compose");
  if (body["start"]) plan.steps.push_back(read_start(body["start"]));
  if (body["systemd"] && body["systemd"].boolean())
    plan.steps.push_back({StepKind::systemd, "systemd"});
  return request;
}

}  // namespace airlock::http::native
