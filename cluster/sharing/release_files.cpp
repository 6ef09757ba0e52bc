#include "cluster/sharing/release_files.hpp"

#include "cluster/sharing/shared_value.hpp"
#include "service/node_services.hpp"
#include "vmm-adapter/machine_folder.hpp"

namespace airlock::cluster {

struct LooseFiles {
  std::string node;  ///< The node that must remove the files.
  std::vector<std::string> holders;
};
BOOST_DESCRIBE_STRUCT(LooseFiles, (), (node, holders))

namespace {

constexpr const char* loose_keys = "loose-templates/";
constexpr std::string_view layers_id_prefix = "layers_";

}  // namespace

ReleaseFiles::ReleaseFiles(const NodeSurroundings& around, const Neighbours& neighbours,
                           TemplateCatalog& catalog)
    : services_(around.core.node_services()),
      coordinator_(around.coordinator),
      folder_store_(around.folder_store),
      neighbours_(neighbours),
      catalog_(catalog),
      downloads_(services_.runtime.io) {}

Change ReleaseFiles::letting_go_of(const std::vector<std::string>& holders) const {
  return {loose_keys + holders.front(),
          to_shared_value(LooseFiles{neighbours_.node().name(), holders})};
}

Task<ReleaseFiles::Upload> ReleaseFiles::upload(LayerStack layers) {
  const std::string holder = services_.new_id(layers_id_prefix);
  const Change loose = letting_go_of({holder});
  uploading_.insert(loose.key);
  Upload upload{.uploaded = {holder},
                .in_use = ScopeExit([this, key = loose.key] { uploading_.erase(key); })};
  upload.loose = {loose.key, (co_await coordinator_.take({.changes = {loose}})).revision};

  const Path scratch = catalog_.scratch_of(holder);
  const auto put = [&]() -> Task<void> {
    co_await services_.on_pool([&] {
      make_folder(scratch);
      for (const Layer& layer : layers) {
        if (!exists(scratch / layer.digest))
          share_file(catalog_.layers().file_of(layer), scratch / layer.digest);
      }
    });
    const auto never_changes = []() -> Task<bool> { co_return true; };
    upload.uploaded.files = (co_await folder_store_.put({holder, upload.loose}, scratch,
                                                        ImageLayout::as_stored, never_changes))
                                .value();
  };
  co_await finally(put(), services_.on_pool([&] { remove_path(scratch); }));
  co_return upload;
}

Task<LayerStack> ReleaseFiles::missing_of(LayerStack layers) const {
  co_await services_.on_pool([&] {
    std::erase_if(layers,
                  [&](const Layer& layer) { return exists(catalog_.layers().file_of(layer)); });
  });
  co_return layers;
}

Task<void> ReleaseFiles::fetch_into(Path scratch, Layer layer, StoredFile file) const {
  co_await services_.on_pool([&] { make_folder(scratch); });
  co_await folder_store_.get({file}, scratch / "files");
  co_await catalog_.layers().adopt(layer, scratch / "files" / file.name);
}

Task<void> ReleaseFiles::download(Layer layer, StoredFile file) {
  const KeyedMutex::Lock alone = co_await downloads_.lock(layer.digest);
  // A garbage collection that began before this node knew the release would remove the layer.
  const TemplateCatalog::Hold kept = co_await catalog_.hold_all_layers();
  if ((co_await missing_of({layer})).empty()) co_return;
  co_await services_.require_disk_room();
  const Path scratch = catalog_.scratch_of(services_.new_id(layers_id_prefix));
  co_await finally(fetch_into(scratch, layer, file),
                   services_.on_pool([&] { remove_path(scratch); }));
}

Task<void> ReleaseFiles::remove_loose(Entry entry, std::vector<std::string> holders) {
  // A new revision fails a step that might still publish them, and keeps other nodes away.
  const Outcome claimed =
      co_await coordinator_.take({{{entry.key, entry.revision}}, {letting_go_of(holders)}});
  if (!claimed.held) co_return;
  const Guard claim{entry.key, claimed.revision};
  for (const std::string& holder : holders) co_await folder_store_.keep_only({holder, claim}, {});
  co_await coordinator_.take({{claim}, {{entry.key}}});
}

Task<void> ReleaseFiles::sweep() {
  for (const Entry& entry : co_await coordinator_.list(loose_keys)) {
    const auto loose = from_shared_value<LooseFiles>(entry);
    const bool is_own = loose.node == neighbours_.node().name();
    if (is_own ? uploading_.contains(entry.key) : co_await neighbours_.is_member(loose.node))
      continue;
    co_await remove_loose(entry, loose.holders);
  }
}

}  // namespace airlock::cluster
