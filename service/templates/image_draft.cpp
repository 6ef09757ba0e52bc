#include "service/templates/image_draft.hpp"

#include "base/crypto.hpp"
#include "images/oci/image_config.hpp"
#include "images/stock/host_program.hpp"
#include "service/internals.hpp"
#include "service/templates/buildkit_build.hpp"
#include "service/templates/image_pull.hpp"

namespace airlock {
namespace {

// Equal settings give equal bytes.
constexpr std::string_view pack_settings_script = R"(chmod -R u=rwX,go=rX,a-st -- "$1" &&
  exec mkfs.erofs --quiet --all-root -x-1 -T0 -U 00000000-0000-0000-0000-000000000000 "$2" "$1")";

}  // namespace

ImageDraft::ImageDraft(const RunningBuild& build)
    : build_(build),
      plan_(build.plan),
      sandbox_(build.context, build.tenant, build.id),
      packer_(build),
      ignores_cache_(plan_.ignores_cache) {}

Task<void> ImageDraft::begin() {
  co_await build_.context.services.on_pool([&] { make_folder(build_.scratch()); });
  co_await take_origin();
  co_await packer_.fit(image_.layers);
  image_.size = plan_.size.over(image_.size);
  image_.size.disk_mib = std::max(image_.size.disk_mib, plan_.disk_mib_min);
}

Task<void> ImageDraft::take_origin() {
  const BuildOrigin& origin = plan_.origin;
  switch (origin.kind) {
    case OriginKind::release: {
      co_await build_.log.say("Starting from the template " + origin.reference);
      const auto reference = TemplateReference::parse(origin.reference, build_.tenant);
      image_ = co_await build_.catalog.image_of(reference, build_.lease);
      if (build_.catalog.means_stock({build_.tenant, reference.name}) &&
          image_.config.services.empty()) {
        stock_ = reference;
        stock_->tenant.clear();
      }
      break;
    }
    case OriginKind::registry: take_image(co_await pull_image(build_, origin.reference)); break;
    case OriginKind::archive:
      co_await build_.log.say("Reading the image's archive");
      take_image(co_await packer_.load(origin.blob));
      break;
    case OriginKind::dockerfile: image_ = co_await build_dockerfile(build_); break;
    case OriginKind::compose: image_ = co_await build_compose_project(build_); break;
  }
}

void ImageDraft::take_image(const CachedWork& image) {
  image_.layers = image.layers;
  take_docker_config(image.value, image_.config);
}

Task<void> ImageDraft::change_root(Json work, Change change) {
  work.push_back(image_.layers);
  work.push_back(build_.secret_names());
  std::optional<CachedWork> step;
  // A sandbox that has started would lack what the cache supplies.
  if (!ignores_cache_ && sandbox_.id().empty()) step = co_await build_.recall(work);
  if (step) {
    co_await build_.log.say("(cached)");
  } else {
    if (sandbox_.id().empty()) co_await start_sandbox();
    co_await change(sandbox_);
    const Path archive = build_.scratch() / "changes.tar";
    co_await sandbox_.export_changes(archive);
    step = CachedWork{co_await packer_.pack(archive)};
    co_await build_.remember(work, *step);
  }
  image_.layers.insert(image_.layers.end(), step->layers.begin(), step->layers.end());
  co_await packer_.fit(image_.layers);
}

Task<void> ImageDraft::start_sandbox() {
  SandboxSpec spec{.size = {image_.size.vcpu, image_.size.memory_mib, image_.size.disk_mib},
                   .network = plan_.network,
                   .secrets = plan_.secrets};
  // A stock template has a snapshot already, unless a refresh has replaced its root.
  if (stock_ && image_.layers.size() == 1) {
    const Release current = co_await build_.catalog.resolve(*stock_);
    if (current.digest == "sha256:" + image_.layers.front().digest) {
      spec.template_reference = current.name + '@' + current.digest;
    }
  }
  if (spec.template_reference.empty()) {
    TemplateImage bare{.layers = image_.layers, .size = image_.size};
    if (bare.layers.empty()) bare.config_layer = co_await pack_settings({});
    spec.template_reference = '_' + build_.id;
    offer_ = build_.catalog.offer({build_.tenant, spec.template_reference}, bare);
  }
  co_await sandbox_.create(spec);
  // Now, so that no layer includes what the agent wrote at start-up.
  co_await sandbox_.call_tool({{"tool", "note_root"}});
}

Task<Layer> ImageDraft::pack_settings(protocol::ImageSettings settings) {
  const Services& services = build_.context.services;
  const Path folder = build_.scratch() / "settings";
  const Path layer = build_.scratch() / "settings.erofs";
  co_await services.on_pool([&] {
    make_folder(folder);
    replace_file(folder / Path(protocol::image_settings_path).filename(), to_text(settings));
  });
  co_await require_host_program(services.runtime, "mkfs.erofs", "erofs-utils");
  if (const auto complaint = co_await run_host_script(
          services.runtime, {"settings", pack_settings_script, {folder, layer}})) {
    throw Failure(Errc::operation_failed, "cannot pack the template's settings: " + *complaint);
  }
  const std::string digest =
      co_await services.on_pool([&] { return to_hex(sha256_of_file(layer)); });
  co_return co_await build_.catalog.layers().store(build_.lease, layer, digest);
}

Task<TemplateImage> ImageDraft::finish() {
  ImageConfig& config = image_.config;
  config.docker.erase("Labels");  // Nothing reads them, and a cluster's record has little room.
  image_.config_layer = co_await pack_settings({config.env, config.workdir, config.boots_systemd});
  co_return image_;
}

}  // namespace airlock
