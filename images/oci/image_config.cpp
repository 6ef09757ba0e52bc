#include "images/oci/image_config.hpp"

#include <filesystem>

#include "guest/protocol/image_settings.hpp"
#include "images/build/words.hpp"

namespace airlock {
namespace {

using Argv = std::vector<std::string>;

constexpr std::size_t environment_bytes_max = 128 * 1024;
constexpr std::size_t docker_config_bytes_max = 256 * 1024;
constexpr std::int64_t start_period_seconds_max = 3600;

template <class Value>
Value member_or(const Json& object, const char* name, Value fallback) {
  return object.contains(name) && !object[name].is_null() ? object[name].get<Value>() : fallback;
}

// The guest's own shell would prefer its built-in utilities to the image's.
std::string exec_form(const Argv& argv) {
  const std::string program = quote_word(argv.at(0));
  std::string command = "exec \"$(which " + program + " || echo " + program + ")\"";
  for (std::size_t at = 1; at < argv.size(); ++at) command += ' ' + quote_word(argv[at]);
  return command;
}

Argv health_check_of(const ImageConfig& config) {
  const Argv test = member_or(member_or(config.docker, "Healthcheck", Json()), "Test", Argv());
  if (test.size() < 2) return {};
  Argv argv = test.front() == "CMD-SHELL" ? config.shell : Argv();
  argv.insert(argv.end(), test.begin() + 1, test.end());
  return argv;
}

}  // namespace

void require_few_variables(const Variables& variables) {
  if (to_text(variables).size() <= environment_bytes_max) return;
  throw Failure(Errc::invalid_request, "a template's variables may have at most 128 KiB");
}

Json docker_config_of(const ImageConfig& config) {
  Json all = config.docker;
  all.update({{"User", config.user}, {"WorkingDir", config.workdir}, {"Shell", config.shell}});
  for (const auto& [name, value] : config.env) all["Env"].push_back((name + '=').append(value));
  return all;
}

void take_docker_config(const Json& given, ImageConfig& config) try {
  const ImageConfig usual;
  config.workdir = member_or(given, "WorkingDir", std::string());
  if (!config.workdir.empty()) config.workdir = std::filesystem::path("/") / config.workdir;
  config.user = member_or(given, "User", std::string());
  if (config.user.empty()) config.user = usual.user;
  config.shell = member_or(given, "Shell", Argv());
  if (config.shell.empty()) config.shell = usual.shell;
  config.env.clear();
  for (const std::string& pair : member_or(given, "Env", Argv())) {
    const std::size_t equals = pair.find('=');
    if (equals == 0 || equals == std::string::npos) continue;
    config.env[pair.substr(0, equals)] = pair.substr(equals + 1);
  }
  require_few_variables(config.env);
  config.docker = Json::object();
  for (const char* name : {"Cmd", "Entrypoint", "ExposedPorts", "Healthcheck", "Labels", "OnBuild",
                           "StopSignal", "Volumes"}) {
    if (Json value = member_or(given, name, Json()); !value.empty()) config.docker[name] = value;
  }
  if (to_text(config.docker).size() > docker_config_bytes_max) {
    throw Failure(Errc::invalid_request, "an image's labels and commands may have at most 256 KiB");
  }
} catch (const Json::exception&) {
  throw Failure(Errc::invalid_request, "the image's configuration is malformed");
}

std::optional<TemplateService> entrypoint_service(const ImageConfig& config,
                                                  TemplateService asked) try {
  Argv argv = member_or(config.docker, "Entrypoint", Argv());
  std::ranges::copy(member_or(config.docker, "Cmd", Argv()), std::back_inserter(argv));
  if (argv.empty()) throw Failure(Errc::invalid_request, "the image has no ENTRYPOINT and no CMD");
  if (argv.front().ends_with("/systemd/systemd") || argv.front().ends_with("/sbin/init")) return {};

  const Argv check = asked.ready_command.empty() ? health_check_of(config)
                                                 : Argv{"/bin/sh", "-c", asked.ready_command};
  const std::chrono::nanoseconds start_period(
      member_or(member_or(config.docker, "Healthcheck", Json()), "StartPeriod", std::int64_t{0}));
  asked.ready_timeout_seconds += static_cast<int>(std::clamp<std::int64_t>(
      start_period / std::chrono::seconds(1), 0, start_period_seconds_max));
  asked.command = exec_form(argv);
  asked.ready_command = check.empty() ? "" : exec_form(check);
  asked.shell = protocol::own_shell_path;
  return asked;
} catch (const Json::exception&) {
  throw Failure(Errc::invalid_request, "the image's configuration is malformed");
}

}  // namespace airlock
