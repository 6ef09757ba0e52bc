#include "service/templates/image_builder.hpp"

#include <fmt/core.h>

#include "base/crypto.hpp"
#include "images/build/copied_files.hpp"
#include "images/build/words.hpp"
#include "images/stock/code_interpreter.hpp"
#include "service/internals.hpp"
#include "service/templates/image_draft.hpp"
#include "service/templates/preparation.hpp"

namespace airlock {
namespace {

using Words = std::vector<std::string>;

/// Gives each step of a plan its meaning.
class ImageBuilder {
 public:
  ImageBuilder(const RequestContext& context, TemplateCatalog& catalog, std::string tenant,
               const std::string& build, const BuildPlan& plan, BuildLog& log)
      : services_(context.services),
        blobs_(catalog.blobs(tenant)),
        plan_(plan),
        log_(log),
        scratch_(catalog.scratch_of(build)),
        draft_(context, catalog, std::move(tenant), build, plan, log),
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
    if (draft_.has_stock_root()) co_return;
    co_await log_.say("Adding the account `user`, with sudo");
    const CopiedFiles sudo =
        co_await services_.on_pool([&] { return pack_stand_in_sudo(scratch_, copied_archive()); });
    const CommandSpec command = image_preparation(plan_.network.allows_by_default);
    co_await draft_.change_root(
        {"prepare", command.argv, sudo.digest}, [&](BuildSandbox& sandbox) -> Task<void> {
          co_await sandbox.call_tool(placing(sudo, "/", "", std::nullopt), copied_archive());
          co_await sandbox.run(command, variables(), log_, LogLevel::warning);
        });
  }

  Task<void> take_step(const BuildStep& step) {
    switch (step.kind) {
      case StepKind::run: co_await run(step, {}); break;
      case StepKind::shell_run: co_await run(step, config_.shell); break;
      case StepKind::shell: config_.shell = step.words; break;
      case StepKind::env: assign(config_.env, expanded(step.words)); break;
      case StepKind::argument: assign(arguments_, expanded(step.words)); break;
      case StepKind::user: co_await switch_user(expanded(step.words).at(0)); break;
      case StepKind::workdir: co_await enter(expanded(step.words).at(0)); break;
      case StepKind::copy:
      case StepKind::add: co_await copy(step); break;
      case StepKind::write: co_await write(step); break;
      case StepKind::services: set_services(step.services); break;
      case StepKind::remark: break;
    }
  }

  Task<void> switch_user(std::string user) {
    config_.user = user;
    const std::optional<CommandSpec> command = account_preparation(user);
    if (!follows_e2b() || !command) co_return;
    co_await draft_.change_root({"account", command->argv}, [&](BuildSandbox& sandbox) {
      return sandbox.run(*command, variables(), log_, LogLevel::warning);
    });
  }

  void set_services(const std::vector<TemplateService>& given) {
    std::vector<TemplateService>& services = config_.services;
    if (given.empty() || !given.front().command.empty()) {
      std::erase_if(services, std::not_fn(is_interpreter));
    }
    services.insert(services.end(), given.begin(), given.end());
  }

  [[nodiscard]] Variables variables() const {
    Variables all = config_.env;
    all.insert(arguments_.begin(), arguments_.end());
    return all;
  }

  [[nodiscard]] Words expanded(Words words) const {
    Variables all = variables();
    all.emplace("PATH", protocol::default_search_path);
    if (const std::string& user = config_.user; follows_e2b()) {
      all.insert({{"USER", user}, {"HOME", user == "root" ? "/root" : "/home/" + user}});
    }
    return expand_words(std::move(words), all);
  }

  static void assign(Variables& variables, const Words& pairs) {
    for (std::size_t at = 0; at + 1 < pairs.size(); at += 2) {
      if (pairs[at].empty()) throw Failure(Errc::invalid_request, "a variable's name is empty");
      variables[pairs[at]] = pairs[at + 1];
    }
    require_few_variables(variables);
  }

  /// It ends in a slash if `path` is written as a folder.
  [[nodiscard]] std::string from_workdir(const std::string& path) const {
    return (Path("/") / config_.workdir / path).lexically_normal();
  }

  Task<void> run(const BuildStep& step, Words argv) {
    argv.insert(argv.end(), step.words.begin(), step.words.end());
    CommandSpec command{.argv = argv, .user = step.user.empty() ? config_.user : step.user};
    if (!starts_at_home()) command.cwd = config_.workdir.empty() ? "/" : config_.workdir;
    Variables env = variables();
    // They would hide the placeholders.
    for (const AttachedSecret& secret : plan_.secrets) env.erase(secret.variable);
    co_await draft_.change_root({"run", command.argv, command.cwd, command.user, variables()},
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

  Task<void> copy(const BuildStep& step) {
    Words patterns = expanded(step.words);
    const std::string destination = patterns.back();
    patterns.pop_back();
    const Path context = co_await blobs_.find(step.blob);
    const CopiedFiles files = co_await services_.on_pool([&] {
      return select_files(context, patterns, step.kind == StepKind::add, copied_archive());
    });
    co_await place(step, files, destination);
  }

  Task<void> write(const BuildStep& step) {
    const std::string destination = expanded(step.words).at(0);
    const Path source = step.blob.empty() ? scratch_ / "inline" : co_await blobs_.find(step.blob);
    const CopiedFiles files = co_await services_.on_pool([&] {
      if (step.blob.empty()) replace_file(source, from_base64(step.content_base64).value_or(""));
      return wrap_file(source, Path(destination).filename(), copied_archive());
    });
    co_await place(step, files, destination);
  }

  [[nodiscard]] Path copied_archive() const { return scratch_ / "copied.tar"; }

  static Json placing(const CopiedFiles& files, const std::string& destination,
                      const std::string& owner, std::optional<int> mode) {
    return {{"tool", "place_files"},
            {"destination", destination},
            {"is_one_file", files.is_one_file},
            {"owner", owner},
            {"mode", mode}};
  }

  Task<void> place(const BuildStep& step, CopiedFiles files, std::string destination) {
    std::string owner = expanded({step.user}).at(0);
    if (owner.empty() && follows_e2b()) owner = config_.user;
    // As in Docker, a number alone names the group too.
    if (!owner.empty() && owner.find_first_not_of("0123456789") == std::string::npos) {
      owner += ':' + owner;
    }
    Json request = placing(files, starts_at_home() ? destination : from_workdir(destination), owner,
                           step.mode);
    if (starts_at_home()) request["home_of"] = config_.user;
    co_await draft_.change_root({"copy", files.digest, request}, [&](BuildSandbox& sandbox) {
      return sandbox.call_tool(request, copied_archive());
    });
  }

  const Services& services_;
  BlobStore& blobs_;
  const BuildPlan& plan_;
  BuildLog& log_;
  Path scratch_;
  ImageDraft draft_;
  ImageConfig& config_;
  Variables arguments_;
};

}  // namespace

Task<TemplateImage> build_image(RequestContext context, TemplateCatalog& catalog,
                                std::string tenant, std::string build, const BuildPlan& plan,
                                BuildLog& log, std::string& stage) {
  ImageBuilder builder(context, catalog, std::move(tenant), build, plan, log);
  co_return co_await builder.build(stage);
}

}  // namespace airlock
