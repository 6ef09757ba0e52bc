#include "service/templates/buildkit_build.hpp"

#include "guest/protocol/trust.hpp"
#include "images/oci/image_config.hpp"
#include "service/internals.hpp"
#include "service/templates/builder_link.hpp"
#include "service/templates/image_pull.hpp"
#include "service/templates/kept_builders.hpp"

namespace airlock {
namespace {

constexpr int builder_memory_mib_min = 1024;
constexpr std::size_t bases_max = 64;
constexpr int compose_ready_seconds = 900;

/// One run of BuildKit, and the images that it asks for.
class BuildKitRun {
 public:
  explicit BuildKitRun(const RunningBuild& build) : build_(build), origin_(build.plan.origin) {}

  /// Needs no builder if an earlier build had the same input, and its bases have not changed.
  Task<CachedWork> result_of(std::string task) {
    std::vector<std::string> secret_ids;
    for (const auto& [id, value] : origin_.secrets) secret_ids.push_back(id);
    const Json work{task,
                    origin_.reference,
                    origin_.blob_key.empty() ? origin_.blob : origin_.blob_key,
                    origin_.arguments,
                    origin_.target,
                    secret_ids,
                    build_.secret_names()};
    std::optional<CachedWork> result;
    if (!build_.plan.ignores_cache) result = co_await build_.recall(work);
    if (result && co_await are_current(result->value.at("bases"))) {
      co_await build_.log.say("(cached)");
      co_return *result;
    }
    result = co_await perform(task);
    result->value["bases"] = Json::array();
    for (const auto& [name, base] : bases_) {
      result->value["bases"].push_back({name, digest_of(base)});
    }
    if (result->value.value("is_repeatable", false)) co_await build_.remember(work, *result);
    co_return *result;
  }

  /// The image whose size and services the result inherits: the one that it is built on.
  [[nodiscard]] TemplateImage base_under(const LayerStack& layers) const {
    TemplateImage nearest;
    for (const auto& [name, base] : bases_) {
      const bool is_under = std::ranges::mismatch(base.layers, layers).in1 == base.layers.end();
      if (is_under && base.layers.size() > nearest.layers.size()) nearest = base;
    }
    return nearest;
  }

 private:
  using BaseName = std::pair<std::string, bool>;  ///< With whether it may mean a template.

  Task<bool> are_current(const Json& bases) {
    for (const Json& base : bases) {
      const auto name = base.at(0).get<BaseName>();
      if (digest_of(co_await find(name)) != base.at(1).get<std::string>()) co_return false;
    }
    co_return true;
  }

  Task<TemplateImage> find(BaseName name) {
    if (const auto known = bases_.find(name); known != bases_.end()) co_return known->second;
    if (bases_.size() == bases_max)
      throw Failure(Errc::invalid_request, "a build may use at most 64 images");
    auto reference = attempt([&] { return TemplateReference::parse(name.first, build_.tenant); });
    TemplateImage image;
    if (name.second && reference.error() == nullptr && build_.catalog.has(reference.value())) {
      co_await build_.log.say("Using the template " + name.first +
                              " (for a registry's image, put its host before the name)");
      image = co_await build_.catalog.image_of(TemplateReference::parse(name.first, build_.tenant),
                                               build_.lease);
    } else {
      const CachedWork pulled = co_await pull_image(build_, name.first);
      image.layers = pulled.layers;
      take_docker_config(pulled.value, image.config);
    }
    co_return bases_[name] = image;
  }

  /// Unless the plan says, a step has as much as the largest template that is known to be used.
  [[nodiscard]] MachineSize needed_size() const {
    MachineSize most{.vcpu = 1};
    for (const auto& [name, base] : bases_) {
      most = {std::max(most.vcpu, base.size.vcpu), std::max(most.memory_mib, base.size.memory_mib)};
    }
    most = build_.plan.size.over(most);
    const int allowed = build_.context.services.settings.memory_mib_max;
    return {most.vcpu, std::max(most.memory_mib, std::min(builder_memory_mib_min, allowed))};
  }

  Task<CachedWork> perform(std::string task) {
    for (;;) {
      const MachineSize size = needed_size();
      CachedWork result;
      const auto work = [&](BuildSandbox& sandbox) -> Task<void> {
        result = co_await perform_in(sandbox, task, size);
      };
      const std::optional<Error> error =
          co_await error_from(build_.kept_builders.use(build_, size, [&](BuildSandbox& sandbox) {
            return sandbox.explaining_denials(work(sandbox));
          }));
      if (!error && !result.value.is_object())
        throw Failure(Errc::operation_failed, "the builder's answer is malformed");
      if (!error) co_return result;
      if (needed_size() == size) throw Failure(*error);
      co_await build_.log.say("Starting a larger builder, for that template");
    }
  }

  Task<CachedWork> perform_in(BuildSandbox& sandbox, std::string task, MachineSize size) {
    BuilderLink link(build_, sandbox);
    const BuildSandbox::Grant grant = co_await sandbox.grant();
    Json request{
        {"source", origin_.reference},        {"context", nullptr},
        {"arguments", origin_.arguments},     {"target", origin_.target},
        {"secrets", origin_.secrets},         {"ignores_cache", build_.plan.ignores_cache},
        {"placeholders", grant.placeholders}, {"trust", grant.trust},
        {"authority", grant.authority},       {"trust_variables", protocol::trust_variables},
        {"bundles", protocol::system_bundles}};
    if (!origin_.blob.empty())
      request["context"] = co_await link.lend_file(co_await build_.upload(origin_.blob));
    const auto find_base = [&](std::string name, bool may_be_template) -> Task<CachedWork> {
      const TemplateImage image = co_await find({std::move(name), may_be_template});
      if (needed_size() != size) throw Failure(Errc::conflict, "the builder is too small");
      co_return CachedWork{image.layers, docker_config_of(image.config)};
    };
    co_return co_await link.perform(std::move(task), std::move(request), find_base);
  }

  const RunningBuild& build_;
  const BuildOrigin& origin_;
  std::map<BaseName, TemplateImage> bases_;
};

}  // namespace

Task<TemplateImage> build_dockerfile(const RunningBuild& build) {
  BuildKitRun run(build);
  const CachedWork built = co_await run.result_of("build");
  TemplateImage image = run.base_under(built.layers);
  image.layers = built.layers;
  take_docker_config(built.value.value("config", Json()), image.config);
  co_return image;
}

Task<TemplateImage> build_compose_project(const RunningBuild& build) {
  const CachedWork built = co_await BuildKitRun(build).result_of("compose");
  TemplateImage image = co_await build.catalog.image_of({.name = docker_template}, build.lease);
  image.layers.insert(image.layers.end(), built.layers.begin(), built.layers.end());
  take_docker_config(built.value.value("config", Json()), image.config);
  image.config.services.push_back({.command = built.value.value("start", ""),
                                   .ready_command = built.value.value("ready", ""),
                                   .user = "root",
                                   .ready_timeout_seconds = compose_ready_seconds});
  co_return image;
}

}  // namespace airlock
