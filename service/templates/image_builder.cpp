#include "service/templates/image_builder.hpp"

#include <fmt/core.h>

#include "base/crypto.hpp"
#include "images/build/tar_writer.hpp"
#include "images/build/words.hpp"
#include "images/oci/image_config.hpp"
#include "service/internals.hpp"
#include "service/templates/image_draft.hpp"
#include "service/templates/preparation.hpp"

namespace airlock {
namespace {

using Words = std::vector<std::string>;

/// Gives each step of a plan its meaning.
class ImageBuilder {
 public:
  explicit ImageBuilder(const RunningBuild& build)
      : build_(build),
        services_(build.context.services),
        plan_(build.plan),
        log_(build.log),
        draft_(build),
        config_(draft_.config()) {}

  Task<TemplateImage> build(std::string& stage) {
    stage = first_build_stage;
    co_await draft_.begin();
    if (follows_e2b()) co_await titled("preparing the image with its /bin/sh", prepare_origin());
    for (std::size_t index = 0; index < plan_.steps.size(); ++index) {
      const BuildStep& step = plan_.steps[index];
      co_await log_.say(fmt::format("[{}/{}] {}", index + 1, plan_.steps.size(), step.title));
      stage = std::to_string(index + 1);
      if (step.ignores_cache) draft_.stop_using_cache();
      co_await titled(step.title, take_step(step));
    }
    co_return co_await draft_.finish();
  }

 private:
  static Task<void> titled(std::string title, Task<void> work) {
    if (std::optional<Error> error = co_await error_from(std::move(work))) {
      error->message = title + ": " + error->message;
      throw Failure(*error);
    }
  }

  [[nodiscard]] bool follows_e2b() const { return plan_.rules == BuildRules::e2b; }
  [[nodiscard]] bool starts_at_home() const { return follows_e2b() && config_.workdir.empty(); }

  Task<void> prepare_origin() {
    if (plan_.origin.kind != OriginKind::release) {
      config_.user = "user";
      config_.workdir.clear();
    }
    config_.boots_systemd = true;
    if (draft_.has_stock_root()) co_return;
    co_await log_.say("Adding the account `user`, with sudo");
    const CommandSpec command = image_preparation(plan_.network.allows_by_default);
    co_await draft_.change_root(
        {"prepare", command.argv, to_hex(sha256(stand_in_sudo()))},
        [&](BuildSandbox& sandbox) -> Task<void> {
          co_await services_.on_pool([&] { replace_file(inline_file(), stand_in_sudo()); });
          co_await place_file(sandbox, inline_file(), placing({}, stand_in_sudo_path));
          co_await sandbox.run(command, config_.env, log_, LogLevel::warning);
        });
  }

  Task<void> take_step(const BuildStep& step) {
    switch (step.kind) {
      case StepKind::run: co_await run(step, {}); break;
      case StepKind::shell_run: co_await run(step, config_.shell); break;
      case StepKind::env: assign(step.words); break;
      case StepKind::user: co_await switch_user(step.words.at(0)); break;
      case StepKind::workdir: co_await enter(step.words.at(0)); break;
      case StepKind::copy: co_await copy(step); break;
      case StepKind::write: co_await write(step); break;
      case StepKind::services: set_services(step.services); break;
      case StepKind::entrypoint: run_entrypoint(step.services.at(0)); break;
      case StepKind::systemd: require_systemd(); break;
    }
  }

  Task<void> switch_user(std::string user) {
    config_.user = user;
    const std::optional<CommandSpec> command = account_preparation(user);
    if (!follows_e2b() || !command) co_return;
    co_await draft_.change_root({"account", command->argv}, [&](BuildSandbox& sandbox) {
      return sandbox.run(*command, config_.env, log_, LogLevel::warning);
    });
  }

  void set_services(const std::vector<TemplateService>& given) {
    std::vector<TemplateService>& services = config_.services;
    if (given.empty() || !given.front().command.empty()) {
      std::erase_if(services, std::not_fn(is_stock_service));
    }
    services.insert(services.end(), given.begin(), given.end());
  }

  void run_entrypoint(const TemplateService& asked) {
    if (const std::optional<TemplateService> service = entrypoint_service(config_, asked)) {
      return set_services({*service});
    }
    require_systemd();
    set_services({asked});
  }

  void require_systemd() {
    config_.boots_systemd = true;
    config_.services.push_back(
        {.command = "[ -d /run/systemd/system ] || { echo the image has no systemd; false; }",
         .ready_command = "[ -d /run/systemd/system ]",
         .shell = protocol::own_shell_path});
  }

  void assign(const Words& pairs) {
    Variables before = config_.env;
    const std::string& user = config_.user;
    before.insert({{"PATH", protocol::default_search_path},
                   {"USER", user},
                   {"HOME", user == "root" ? "/root" : "/home/" + user}});
    for (std::size_t at = 0; at + 1 < pairs.size(); at += 2) {
      const std::string& value = pairs[at + 1];
      config_.env[pairs[at]] = follows_e2b() ? expand_variables(value, before) : value;
      require_few_variables(config_.env);
    }
  }

  /// It ends in a slash if `path` is written as a folder.
  [[nodiscard]] std::string from_workdir(const std::string& path) const {
    return (Path("/") / config_.workdir / path).lexically_normal();
  }

  Task<void> run(const BuildStep& step, Words argv) {
    argv.insert(argv.end(), step.words.begin(), step.words.end());
    CommandSpec command{.argv = argv, .user = step.user.empty() ? config_.user : step.user};
    if (!starts_at_home()) command.cwd = config_.workdir.empty() ? "/" : config_.workdir;
    Variables env = config_.env;
    // They would hide the placeholders.
    for (const AttachedSecret& secret : plan_.secrets) env.erase(secret.variable);
    co_await draft_.change_root({"run", command.argv, command.cwd, command.user, config_.env},
                                [&](BuildSandbox& sandbox) -> Task<void> {
                                  // An image can name a folder that it lacks.
                                  if (!config_.workdir.empty()) co_await make_workdir(sandbox);
                                  co_await sandbox.run(command, env, log_);
                                });
  }

  Task<void> make_workdir(BuildSandbox& sandbox) const {
    return sandbox.call_tool(
        {{"tool", "make_owned_folder"}, {"destination", config_.workdir}, {"owner", config_.user}});
  }

  Task<void> enter(std::string folder) {
    folder = from_workdir(folder);
    if (folder.size() > 1 && folder.ends_with('/')) folder.pop_back();
    config_.workdir = folder;
    co_await draft_.change_root({"folder", folder, config_.user},
                                [&](BuildSandbox& sandbox) { return make_workdir(sandbox); });
  }

  [[nodiscard]] Path inline_file() const { return build_.scratch() / "inline"; }

  [[nodiscard]] Json placing(const BuildStep& step, const std::string& destination) const {
    std::string owner = step.user;
    if (owner.empty() && follows_e2b() && step.kind == StepKind::copy) owner = config_.user;
    // As in Docker, a number alone names the group too.
    if (!owner.empty() && owner.find_first_not_of("0123456789") == std::string::npos) {
      owner += ':' + owner;
    }
    Json request{{"tool", "place_files"},
                 {"destination", destination},
                 {"owner", owner},
                 {"mode", step.mode}};
    if (!starts_at_home()) request["destination"] = from_workdir(destination);
    if (starts_at_home() && !destination.starts_with('/')) request["home_of"] = config_.user;
    return request;
  }

  Task<void> place_file(BuildSandbox& sandbox, Path file, Json request) const {
    const Path archive = build_.scratch() / "copied.tar";
    const std::string name = Path(request.at("destination").get<std::string>()).filename();
    co_await services_.on_pool([&] { wrap_file(file, name, archive); });
    request["source"] = name;
    co_await sandbox.call_tool(request, archive);
  }

  Task<void> copy(const BuildStep& step) {
    Json request = placing(step, step.words.at(1));
    request["source"] = step.words.at(0);
    const Path archive = co_await build_.upload(step.blob);
    co_await draft_.change_root({"copy", step.blob_key, request}, [&](BuildSandbox& sandbox) {
      return sandbox.call_tool(request, archive);
    });
  }

  Task<void> write(const BuildStep& step) {
    const Json request = placing(step, step.words.at(0));
    co_await draft_.change_root(
        {"write", step.blob, step.content_base64, request},
        [&](BuildSandbox& sandbox) -> Task<void> {
          if (!step.blob.empty())
            co_return co_await place_file(sandbox, co_await build_.upload(step.blob), request);
          co_await services_.on_pool(
              [&] { replace_file(inline_file(), from_base64(step.content_base64).value_or("")); });
          co_await place_file(sandbox, inline_file(), request);
        });
  }

  const RunningBuild& build_;
  const Services& services_;
  const BuildPlan& plan_;
  BuildLog& log_;
  ImageDraft draft_;
  ImageConfig& config_;
};

}  // namespace

Task<TemplateImage> build_image(const RunningBuild& build, std::string& stage) {
  ImageBuilder builder(build);
  co_return co_await builder.build(stage);
}

}  // namespace airlock
