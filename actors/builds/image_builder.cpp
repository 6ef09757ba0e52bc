#include "actors/builds/image_builder.hpp"

#include <fmt/core.h>

#include "actors/builds/build_sandbox.hpp"
#include "actors/builds/preparation.hpp"
#include "events/support/crypto.hpp"
#include "guest/protocol/image_settings.hpp"
#include "images/code_interpreter.hpp"
#include "images/copied_files.hpp"
#include "images/image_pull.hpp"
#include "images/words.hpp"

namespace airlock {
namespace {

using Words = std::vector<std::string>;

constexpr std::size_t environment_bytes_max = 128 * 1024;

void require_small(const Variables& variables) {
  if (to_text(variables).size() <= environment_bytes_max) return;
  throw Failure(Errc::invalid_request, "a template's variables may have at most 128 KiB");
}

class ImageBuilder {
 public:
  ImageBuilder(const RequestContext& context, TemplateCatalog& catalog, std::string tenant,
               const std::string& build, const BuildPlan& plan, BuildLog& log)
      : services_(context.services),
        catalog_(catalog),
        layers_(catalog.layers()),
        blobs_(catalog.blobs(tenant)),
        tenant_(std::move(tenant)),
        plan_(plan),
        log_(log),
        scratch_(catalog.scratch_of(build)),
        offered_name_('_' + build),
        sandbox_(context, build),
        ignores_cache_(plan.ignores_cache) {}

  Task<TemplateImage> build(std::string& stage) {
    stage = first_build_stage;
    co_await services_.on_pool([&] { make_folder(scratch_); });
    co_await take_origin();
    image_.size = plan_.size.over(image_.size);
    image_.size.disk_mib = std::max(image_.size.disk_mib, plan_.disk_mib_min);
    if (follows_e2b()) co_await titled("preparing the image with its /bin/sh", prepare_origin());
    for (std::size_t index = 0; index < plan_.steps.size(); ++index) {
      const BuildStep& step = plan_.steps[index];
      co_await log_.say(fmt::format("[{}/{}] {}", index + 1, plan_.steps.size(), step.title));
      stage = std::to_string(index + 1);
      ignores_cache_ |= step.ignores_cache;
      co_await titled(step.title, take_step(step));
    }
    co_await add_config_layer();
    co_return image_;
  }

 private:
  using Change = std::function<Task<void>()>;

  static Task<void> titled(std::string title, Task<void> work) {
    if (std::optional<Error> error = co_await error_from(std::move(work))) {
      error->message = title + ": " + error->message;
      throw Failure(*error);
    }
  }

  [[nodiscard]] bool follows_e2b() const { return plan_.rules == BuildRules::e2b; }
  [[nodiscard]] bool starts_at_home() const {
    return follows_e2b() && image_.config.workdir.empty();
  }

  Task<void> take_origin() {
    auto [kind, reference] = plan_.origin;
    if (kind == OriginKind::named) {
      auto known =
          attempt([&] { return catalog_.has(TemplateReference::parse(reference, tenant_)); });
      kind = known.error() == nullptr && known.value() ? OriginKind::release : OriginKind::registry;
    }
    if (kind == OriginKind::release) {
      co_await log_.say("Starting from the template " + reference +
                        (plan_.origin.kind == OriginKind::named
                             ? " (for a registry's image, put its host before the name)"
                             : ""));
      image_ = co_await catalog_.image_of(TemplateReference::parse(reference, tenant_));
      if (StockTemplates::is_stock(TemplateReference::parse(reference).name)) stock_ = reference;
    } else if (kind == OriginKind::registry) {
      co_await log_.say("Fetching " + reference);
      co_await take_image(co_await pull_from_registry(services_.runtime, reference, plan_.registry,
                                                      {scratch_, blobs_.pulled()}));
    } else if (kind == OriginKind::archive) {
      co_await log_.say("Reading the image's archive");
      const Path archive = co_await blobs_.find(reference);
      co_await take_image(co_await pull_from_archive(services_.runtime, archive, scratch_));
    }
  }

  Task<void> take_image(PulledImage pulled) {
    image_.config = std::move(pulled.config);
    require_small(image_.config.env);
    UnusualFolders folders;
    for (std::size_t index = 0; index < pulled.layers.size(); ++index) {
      const Path& archive = pulled.layers[index];
      const Json work{"image layer", tenant_, archive.filename(), folders};
      std::optional<PackedLayer> packed = co_await layers_.recall(work);
      co_await log_.say(fmt::format("Layer {} of {}{}", index + 1, pulled.layers.size(),
                                    packed ? " (cached)" : ""));
      if (!packed) {
        packed = co_await layers_.pack(archive, folders, scratch_);
        co_await layers_.remember(work, *packed);
      }
      folders = packed->shape.folders;
      co_await layers_.push(image_.layers, *packed, scratch_);
    }
  }

  Task<void> prepare_origin() {
    if (plan_.origin.kind != OriginKind::release) {
      image_.config.user = "user";
      image_.config.workdir.clear();
    }
    if (!image_.layers.empty() && image_.layers.front().is_stock) co_return;
    co_await log_.say("Adding the account `user`, with sudo");
    const CopiedFiles sudo =
        co_await services_.on_pool([&] { return pack_stand_in_sudo(scratch_, copied_archive()); });
    const CommandSpec command = image_preparation(plan_.network.allows_by_default);
    co_await change_root({"prepare", command.argv, sudo.digest}, [&]() -> Task<void> {
      co_await sandbox_.call_tool(placing(sudo, "/", "", std::nullopt), copied_archive());
      co_await sandbox_.run(command, variables(), log_, LogLevel::warning);
    });
  }

  Task<void> take_step(const BuildStep& step) {
    ImageConfig& config = image_.config;
    switch (step.kind) {
      case StepKind::run: co_await run(step, {}); break;
      case StepKind::shell_run: co_await run(step, config.shell); break;
      case StepKind::shell: config.shell = step.words; break;
      case StepKind::env: assign(config.env, expanded(step.words)); break;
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
    image_.config.user = user;
    const std::optional<CommandSpec> command = account_preparation(user);
    if (!follows_e2b() || !command) co_return;
    co_await change_root({"account", command->argv}, [&] {
      return sandbox_.run(*command, variables(), log_, LogLevel::warning);
    });
  }

  void set_services(const std::vector<TemplateService>& given) {
    std::vector<TemplateService>& services = image_.config.services;
    if (given.empty() || !given.front().command.empty()) {
      std::erase_if(services, std::not_fn(is_interpreter));
    }
    services.insert(services.end(), given.begin(), given.end());
  }

  [[nodiscard]] Variables variables() const {
    Variables all = image_.config.env;
    all.insert(arguments_.begin(), arguments_.end());
    return all;
  }

  [[nodiscard]] Words expanded(Words words) const {
    Variables all = variables();
    all.emplace("PATH", protocol::default_search_path);
    if (const std::string& user = image_.config.user; follows_e2b()) {
      all.insert({{"USER", user}, {"HOME", user == "root" ? "/root" : "/home/" + user}});
    }
    for (std::string& word : words) word = expand_word(word, all);
    return words;
  }

  static void assign(Variables& variables, const Words& pairs) {
    for (std::size_t at = 0; at + 1 < pairs.size(); at += 2) {
      if (pairs[at].empty()) throw Failure(Errc::invalid_request, "a variable's name is empty");
      variables[pairs[at]] = pairs[at + 1];
    }
    require_small(variables);
  }

  /// It ends in a slash if `path` is written as a folder.
  [[nodiscard]] std::string from_workdir(const std::string& path) const {
    return (Path("/") / image_.config.workdir / path).lexically_normal();
  }

  Task<void> run(const BuildStep& step, Words argv) {
    argv.insert(argv.end(), step.words.begin(), step.words.end());
    CommandSpec command{.argv = argv, .user = step.user.empty() ? image_.config.user : step.user};
    if (!starts_at_home())
      command.cwd = image_.config.workdir.empty() ? "/" : image_.config.workdir;
    co_await change_root({"run", command.argv, command.cwd, command.user, variables()},
                         [&]() -> Task<void> {
                           // An image can name a folder that it lacks.
                           if (!image_.config.workdir.empty()) co_await make_workdir();
                           co_await sandbox_.run(command, variables(), log_);
                         });
  }

  Task<void> make_workdir() {
    return sandbox_.call_tool({{"tool", "make_owned_folder"},
                               {"destination", image_.config.workdir},
                               {"owner", image_.config.user}});
  }

  Task<void> enter(std::string folder) {
    folder = from_workdir(folder);
    if (folder.size() > 1 && folder.ends_with('/')) folder.pop_back();
    image_.config.workdir = folder;
    co_await change_root({"folder", folder, image_.config.user}, [&] { return make_workdir(); });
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
    if (owner.empty() && follows_e2b()) owner = image_.config.user;
    // As in Docker, a number alone names the group too.
    if (!owner.empty() && owner.find_first_not_of("0123456789") == std::string::npos) {
      owner += ':' + owner;
    }
    Json request = placing(files, starts_at_home() ? destination : from_workdir(destination), owner,
                           step.mode);
    if (starts_at_home()) request["home_of"] = image_.config.user;
    co_await change_root({"copy", files.digest, request},
                         [&] { return sandbox_.call_tool(request, copied_archive()); });
  }

  /// Adds the layer that `change` makes in the sandbox, or that it made in an earlier build.
  Task<void> change_root(Json work, Change change) {
    work.push_back(image_.layers);
    // The same step can give anything, so one tenant's result must not serve another.
    work.push_back(tenant_);
    std::optional<PackedLayer> packed;
    // A sandbox that has started would lack what the cache supplies.
    if (!ignores_cache_ && !sandbox_.has_started()) packed = co_await layers_.recall(work);
    if (packed) {
      co_await log_.say("(cached)");
    } else {
      if (!sandbox_.has_started()) co_await start_sandbox();
      co_await change();
      const Path archive = scratch_ / "changes.tar";
      co_await sandbox_.export_changes(archive);
      packed = co_await layers_.pack(archive, {}, scratch_);
      packed->shape.folders.clear();
      co_await layers_.remember(work, *packed);
    }
    co_await layers_.push(image_.layers, *packed, scratch_);
  }

  Task<void> start_sandbox() {
    SandboxSpec spec{.template_reference = stock_,
                     .size = {image_.size.vcpu, image_.size.memory_mib, image_.size.disk_mib},
                     .network = plan_.network};
    // A stock template has a snapshot already.
    if (stock_.empty() || image_.layers.size() != 1 || !image_.layers.front().is_stock) {
      TemplateImage bare{.layers = image_.layers, .size = image_.size};
      if (bare.layers.empty()) bare.config_layer = co_await pack_settings({});
      offer_ = catalog_.offer({tenant_, offered_name_}, bare);
      spec.template_reference = offered_name_;
    }
    co_await sandbox_.start(spec);
  }

  Task<Layer> pack_settings(protocol::ImageSettings settings) {
    const Path archive = scratch_ / "settings.tar";
    co_await services_.on_pool([&] {
      replace_file(scratch_ / "settings", to_text(settings));
      wrap_file(scratch_ / "settings", Path(protocol::image_settings_path).filename(), archive);
    });
    co_return (co_await layers_.pack(archive, {}, scratch_)).layer;
  }

  Task<void> add_config_layer() {
    const ImageConfig& config = image_.config;
    image_.config_layer = co_await pack_settings({config.env, config.workdir});
  }

  const Services& services_;
  TemplateCatalog& catalog_;
  const LayerStore& layers_;
  BlobStore& blobs_;
  std::string tenant_;
  const BuildPlan& plan_;
  BuildLog& log_;
  Path scratch_;
  std::string offered_name_;
  BuildSandbox sandbox_;
  bool ignores_cache_;
  TemplateCatalog::Hold offer_;
  TemplateImage image_;
  Variables arguments_;
  std::string stock_;  ///< The stock template that it started from, if any.
};

}  // namespace

Task<TemplateImage> build_image(RequestContext context, TemplateCatalog& catalog,
                                std::string tenant, std::string build, const BuildPlan& plan,
                                BuildLog& log, std::string& stage) {
  ImageBuilder builder(context, catalog, std::move(tenant), build, plan, log);
  co_return co_await builder.build(stage);
}

}  // namespace airlock
