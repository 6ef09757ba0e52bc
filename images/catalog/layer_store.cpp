#include "images/catalog/layer_store.hpp"

#include "base/crypto.hpp"
#include "images/build/disk_guard.hpp"
#include "images/stock/host_program.hpp"
#include "vmm-adapter/machine_folder.hpp"

namespace airlock {
namespace {

// Part of every cache key. Raise it when the same work starts to give a different layer.
constexpr int layer_procedure = 1;

constexpr std::chrono::hours cache_lifetime{24};

// Variants of one base differ in their top layers, so a merge of those could not be shared.
constexpr std::size_t unmerged_top_layers = 3;

// LZ4 is the quickest to read, which counts most in an emulated guest.
constexpr std::string_view pack_script =
    R"(exec tar2sqfs --quiet --force --no-skip --exportable --compressor lz4 "$2" <"$1")";
constexpr std::string_view unpack_script = R"(exec sqfs2tar --no-skip "$1" >"$2")";

}  // namespace

bool is_older_than(const Path& file, Duration age) {
  return last_write_time(file) + age < std::filesystem::file_time_type::clock::now();
}

void LayerStore::prepare() const {
  make_folder(layers_);
  make_folder(cache_);
}

Path LayerStore::entry_of(const Json& work) const {
  // CBOR, since JSON text would give different invalid UTF-8 the same key.
  const std::vector<std::uint8_t> bytes = Json::to_cbor(Json{layer_procedure, work});
  return cache_ / to_hex(sha256(std::string(bytes.begin(), bytes.end())));
}

Task<std::optional<PackedLayer>> LayerStore::recall(Json work) const {
  co_return co_await blocking(runtime_.pool, [&]() -> std::optional<PackedLayer> {
    const Path entry = entry_of(work);
    const Json stored = Json::parse(read_file(entry).value_or(""), nullptr, false);
    if (!stored.is_object()) return std::nullopt;
    auto packed = stored.get<PackedLayer>();
    if (!packed.shape.empty && !exists(file_of(packed.layer))) return std::nullopt;
    last_write_time(entry, std::filesystem::file_time_type::clock::now());
    return packed;
  });
}

Task<void> LayerStore::remember(Json work, PackedLayer packed) const {
  co_await blocking(runtime_.pool, [&] {
    const std::scoped_lock alone(*writing_);
    replace_file(entry_of(work), to_text(packed));
  });
}

Task<void> LayerStore::run_tool(std::string_view script, Path from, Path to) const {
  co_await require_host_program(runtime_, "tar2sqfs", "squashfs-tools-ng");
  const auto run = [&]() -> Task<void> {
    if (const auto complaint = co_await run_host_script(runtime_, {"layer", script, {from, to}})) {
      throw Failure(Errc::operation_failed, "cannot pack a layer: " + *complaint);
    }
  };
  co_await while_disk_has_room(runtime_, to.parent_path(), run());
}

Task<PackedLayer> LayerStore::pack(Path archive, FolderOverrides below, Path scratch) const {
  return pack_all({std::move(archive)}, LayerDialect::oci, std::move(below), std::move(scratch));
}

Task<PackedLayer> LayerStore::pack_all(std::vector<Path> archives, LayerDialect dialect,
                                       FolderOverrides below, Path scratch) const {
  const Path clean = scratch / "clean.tar";
  const Path image = scratch / "layer.squashfs";
  PackedLayer packed;
  packed.shape = co_await blocking(runtime_.pool, [&] {
    // The archive and the image are both there for a moment.
    const std::int64_t room = build_room_mib(scratch);
    return write_layer_tar(archives, dialect, below, std::min(layer_bytes_max, (room / 2) << 20),
                           clean);
  });
  if (packed.shape.empty) co_return packed;

  co_await run_tool(pack_script, clean, image);
  co_await blocking(runtime_.pool, [&] {
    remove_path(clean);
    packed.layer = {to_hex(sha256_of_file(image)), file_size(image)};
    permissions(image, std::filesystem::perms(0444));
    sync_path(image);
    const std::scoped_lock alone(*writing_);
    if (!exists(file_of(packed.layer))) move_path(image, file_of(packed.layer));
    remove_path(image);
  });
  co_return packed;
}

Task<void> LayerStore::adopt(Layer layer, Path file) const {
  co_await blocking(runtime_.pool, [&] {
    const std::scoped_lock alone(*writing_);
    if (exists(file_of(layer))) return;
    share_file(file, file_of(layer));
    sync_path(layers_);
  });
}

Task<Layer> LayerStore::merge(Layer lower, Layer upper, Path scratch) const {
  const Json work{"merge", lower.digest, upper.digest};
  if (const auto known = co_await recall(work)) co_return known->layer;
  const std::vector archives{scratch / "lower.tar", scratch / "upper.tar"};
  co_await run_tool(unpack_script, file_of(lower), archives[0]);
  co_await run_tool(unpack_script, file_of(upper), archives[1]);
  const PackedLayer merged = co_await pack_all(archives, LayerDialect::overlay, {}, scratch);
  co_await remember(work, {merged.layer});
  co_return merged.layer;
}

Task<void> LayerStore::push(LayerStack& stack, PackedLayer packed, Path scratch) const {
  if (packed.shape.hides_all_below) stack.clear();
  if (packed.shape.empty) co_return;
  stack.push_back(packed.layer);
  if (stack.size() < machine_file::layers_max) co_return;

  const auto bytes_of_pair = [&](std::size_t at) { return stack[at].bytes + stack[at + 1].bytes; };
  std::size_t smallest = stack.front().is_stock ? 1 : 0;
  for (std::size_t at = smallest; at + 1 + unmerged_top_layers < stack.size(); ++at) {
    if (bytes_of_pair(at) < bytes_of_pair(smallest)) smallest = at;
  }
  stack[smallest] = co_await merge(stack[smallest], stack[smallest + 1], scratch);
  stack.erase(stack.begin() + static_cast<std::ptrdiff_t>(smallest) + 1);
}

void LayerStore::collect(const std::set<std::string>& wanted,
                         const std::set<std::string>& unwanted) const {
  std::set<std::string> kept = wanted;
  for (const std::string& name : list_folder(cache_)) {
    const Json stored = Json::parse(read_file(cache_ / name).value_or(""), nullptr, false);
    const std::string digest = stored.is_object() ? stored.get<PackedLayer>().layer.digest : "";
    if (wanted.contains(digest)) continue;
    if (unwanted.contains(digest) || is_older_than(cache_ / name, cache_lifetime)) {
      remove_path(cache_ / name);
    } else {
      kept.insert(digest);
    }
  }
  for (const std::string& name : list_folder(layers_)) {
    if (!kept.contains(name)) remove_path(layers_ / name);
  }
}

}  // namespace airlock
