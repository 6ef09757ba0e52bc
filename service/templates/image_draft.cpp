#include "service/templates/image_draft.hpp"

#include <fmt/core.h>

#include "images/build/copied_files.hpp"
#include "service/internals.hpp"

namespace airlock {

void require_few_variables(const Variables& variables) {
  constexpr std::size_t environment_bytes_max = 128 * 1024;
  if (to_text(variables).size() <= environment_bytes_max) return;
  throw Failure(Errc::invalid_request, "a template's variables may have at most 128 KiB");
}

ImageDraft::ImageDraft(const RequestContext& context, TemplateCatalog& catalog, std::string tenant,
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

Task<void> ImageDraft::begin() {
  co_await services_.on_pool([&] { make_folder(scratch_); });
  co_await take_origin();
  image_.size = plan_.size.over(image_.size);
  image_.size.disk_mib = std::max(image_.size.disk_mib, plan_.disk_mib_min);
}

Task<void> ImageDraft::take_origin() {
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
    const std::string name = TemplateReference::parse(reference).name;
    if (StockTemplates::is_stock(name)) stock_ = name;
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

Task<void> ImageDraft::take_image(PulledImage pulled) {
  image_.config = std::move(pulled.config);
  require_few_variables(image_.config.env);
  FolderOverrides folders;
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

Task<void> ImageDraft::change_root(Json work, Change change) {
  work.push_back(image_.layers);
  // The same step can give anything, so one tenant's result must not serve another.
  work.push_back(tenant_);
  // As in Docker, a step is run again for other secrets, but not for a new value.
  for (const AttachedSecret& secret : plan_.secrets) work.push_back({secret.variable, secret.name});
  std::optional<PackedLayer> packed;
  // A sandbox that has started would lack what the cache supplies.
  if (!ignores_cache_ && !sandbox_.has_started()) packed = co_await layers_.recall(work);
  if (packed) {
    co_await log_.say("(cached)");
  } else {
    if (!sandbox_.has_started()) co_await start_sandbox();
    co_await change(sandbox_);
    const Path archive = scratch_ / "changes.tar";
    co_await sandbox_.export_changes(archive);
    packed = co_await layers_.pack(archive, {}, scratch_);
    packed->shape.folders.clear();
    co_await layers_.remember(work, *packed);
  }
  co_await layers_.push(image_.layers, *packed, scratch_);
}

Task<void> ImageDraft::start_sandbox() {
  SandboxSpec spec{.size = {image_.size.vcpu, image_.size.memory_mib, image_.size.disk_mib},
                   .network = plan_.network,
                   .secrets = plan_.secrets,
                   .builds_for = tenant_};
  // A stock template has a snapshot already, unless a refresh has replaced its root.
  if (!stock_.empty() && image_.layers.size() == 1 && has_stock_root()) {
    const Release current = co_await catalog_.resolve({.name = stock_});
    if (current.digest == "sha256:" + image_.layers.front().digest) {
      spec.template_reference = stock_ + '@' + current.digest;
    }
  }
  if (spec.template_reference.empty()) {
    TemplateImage bare{.layers = image_.layers, .size = image_.size};
    if (bare.layers.empty()) bare.config_layer = co_await pack_settings({});
    offer_ = catalog_.offer({tenant_, offered_name_}, bare);
    spec.template_reference = offered_name_;
  }
  co_await sandbox_.start(spec);
}

Task<Layer> ImageDraft::pack_settings(protocol::ImageSettings settings) {
  const Path archive = scratch_ / "settings.tar";
  co_await services_.on_pool([&] {
    replace_file(scratch_ / "settings", to_text(settings));
    wrap_file(scratch_ / "settings", Path(protocol::image_settings_path).filename(), archive);
  });
  co_return (co_await layers_.pack(archive, {}, scratch_)).layer;
}

Task<TemplateImage> ImageDraft::finish() {
  const ImageConfig& config = image_.config;
  image_.config_layer = co_await pack_settings({config.env, config.workdir});
  co_return image_;
}

}  // namespace airlock
