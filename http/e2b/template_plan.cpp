#include "http/e2b/template_plan.hpp"

#include <fmt/format.h>

#include "events/masking.hpp"
#include "http/e2b/call.hpp"
#include "http/e2b/names.hpp"

namespace airlock::http::e2b {
namespace {

using StepArguments = std::vector<std::string>;

constexpr std::size_t plan_word_bytes_max = 1024;
constexpr std::size_t step_argument_bytes_max = 64 * 1024;
constexpr std::size_t step_arguments_max = 2048;
constexpr std::size_t step_title_bytes_max = 200;
constexpr int ready_time_limit_seconds = 600;

std::string plan_text(const Field& field, std::size_t bytes_max = plan_word_bytes_max) {
  return field ? field.text(bytes_max) : "";
}

bool is_default_image(std::string_view image) {
  for (const std::string_view host : {"docker.io/", "index.docker.io/", "registry-1.docker.io/"}) {
    if (image.starts_with(host)) image.remove_prefix(host.size());
  }
  return image == "e2bdev/base" || image == "e2bdev/base:latest";
}

BuildOrigin read_plan_origin(const Field& body) {
  const std::string image = plan_text(body["fromImage"]);
  const std::string base = plan_text(body["fromTemplate"]);
  if (image.empty() == base.empty()) {
    throw InvalidRequest(400, "a build needs exactly one of fromImage and fromTemplate");
  }
  if (!base.empty()) return {OriginKind::release, TemplateName::parse(base).reference()};
  if (is_default_image(image)) return {OriginKind::release, "base:latest"};
  return {OriginKind::registry, image};
}

RegistryAccess read_registry_login(const Field& field) {
  if (!field) return {};
  if (const std::string type = field["type"].choice({"registry", "aws", "gcp"});
      type != "registry") {
    throw unsupported(
        type == "aws" ? "Logging in to a registry with AWS keys is"
                      : "Logging in to a registry with a GCP service account is",
        type == "aws"
            ? "give the image the username AWS, and the password from `aws ecr get-login-password`"
            : "give the image the username _json_key, and the account's JSON as its password");
  }
  refuse_other_members(field, {"type", "username", "password"});
  return {field["username"].text(plan_word_bytes_max),
          field["password"].text(step_argument_bytes_max)};
}

BuildStep env_step(const StepArguments& pairs, const Field& field) {
  if (pairs.size() % 2 != 0) field.refuse("must have a value for each name");
  BuildStep step{.kind = StepKind::env, .title = "ENV"};
  for (std::size_t at = 0; at < pairs.size(); at += 2) {
    if (pairs[at].empty() || pairs[at].find('=') != std::string::npos) {
      field.refuse("may have no name that is empty or contains '='");
    }
    step.title += ' ' + pairs[at];
    step.words.insert(step.words.end(), {pairs[at], pairs[at + 1]});
  }
  return step;
}

/// The client has applied the wildcards. What they matched keeps its path below the folder that
/// comes before them.
std::string part_before_wildcards(const std::string& source) {
  std::string path = Path(source).lexically_normal();
  const std::size_t wildcard = path.find_first_of("*?[{\\");
  if (wildcard == std::string::npos) return path;
  const std::size_t slash = path.rfind('/', wildcard);
  return slash == std::string::npos ? "." : path.substr(0, slash);
}

BuildStep copy_step(const StepArguments& arguments, const Field& field) {
  BuildStep step{.kind = StepKind::copy,
                 .title = fmt::format("COPY {} {}", arguments[0], arguments[1]),
                 .words = {part_before_wildcards(arguments[0]), arguments[1]},
                 .user = arguments[2],
                 .blob = field["filesHash"].text(plan_word_bytes_max)};
  if (step.blob.empty()) field["filesHash"].refuse("may not be empty");
  if (const std::string& mode = arguments[3]; !mode.empty()) {
    if (mode.size() > 4 || mode.find_first_not_of("01234567") != std::string::npos) {
      field["args"].refuse("must end in a mode of up to four octal digits");
    }
    step.mode = std::stoi(mode, nullptr, 8);
  }
  return step;
}

StepArguments read_step_arguments(const Field& list, std::size_t least, std::size_t most) {
  if (list.array().size() < least || list.array().size() > most) {
    list.refuse(fmt::format("must have from {} to {} elements", least, most));
  }
  StepArguments arguments;
  for (const Json& element : list.array()) {
    arguments.push_back(list.part(element).text(step_argument_bytes_max));
  }
  return arguments;
}

BuildStep read_plan_step(const Field& field) {
  // The client has applied the last two to its upload.
  refuse_other_members(
      field, {"type", "args", "filesHash", "force", "forceUpload", "resolveSymlinks", "gzip"});
  const std::string type = field["type"].choice({"RUN", "COPY", "ENV", "WORKDIR", "USER"});
  const Field list = field["args"];
  const auto padded = [&](std::size_t least, std::size_t most) {
    StepArguments arguments = read_step_arguments(list, least, most);
    arguments.resize(most);
    return arguments;
  };
  if (type == "ENV") return env_step(read_step_arguments(list, 2, step_arguments_max), list);
  if (type == "COPY") return copy_step(padded(2, 4), field);
  if (type == "RUN") {
    const StepArguments arguments = padded(1, 2);
    return {.kind = StepKind::run,
            .title = "RUN " + arguments[0],
            .words = {"/bin/bash", "-l", "-c", arguments[0]},
            .user = arguments[1]};
  }
  const std::string word = padded(1, 1).front();
  if (word.empty()) list.refuse("may not be empty");
  return {.kind = type == "USER" ? StepKind::user : StepKind::workdir,
          .title = type + ' ' + word,
          .words = {word}};
}

std::string in_login_shell(const Field& field) {
  const std::string command = plan_text(field, step_argument_bytes_max);
  return command.empty() ? "" : "exec /bin/bash -l -c " + quote_word(command);
}

}  // namespace

BuildPlan read_template_plan(const Field& body) {
  refuse_other_members(body, {"fromImage", "fromTemplate", "fromImageRegistry", "force", "steps",
                              "startCmd", "readyCmd"});
  BuildPlan plan{.origin = read_plan_origin(body),
                 .registry = read_registry_login(body["fromImageRegistry"]),
                 .ignores_cache = body["force"] && body["force"].boolean(),
                 .rules = BuildRules::e2b};
  if (const Field steps = body["steps"]) {
    if (steps.array().size() > build_steps_max) steps.refuse("may have at most 500 elements");
    for (const Json& element : steps.array()) {
      const Field field(element, fmt::format("steps[{}]", plan.steps.size()));
      BuildStep& step = plan.steps.emplace_back(read_plan_step(field));
      step.title = mask_passwords(step.title).substr(0, step_title_bytes_max);
      step.ignores_cache = field["force"] && field["force"].boolean();
    }
  }
  const TemplateService service{.command = in_login_shell(body["startCmd"]),
                                .ready_command = in_login_shell(body["readyCmd"]),
                                .ready_timeout_seconds = ready_time_limit_seconds};
  if (!service.command.empty() || !service.ready_command.empty()) {
    plan.steps.push_back({.kind = StepKind::services,
                          .title = "The start and ready commands",
                          .services = {service}});
  }
  return plan;
}

}  // namespace airlock::http::e2b
