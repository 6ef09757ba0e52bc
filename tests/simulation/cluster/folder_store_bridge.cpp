#include "tests/simulation/cluster/folder_store_bridge.hpp"

#include "vmm-adapter/machine_folder.hpp"

namespace airlock::simulation {

using airlock::from_json;
using airlock::to_json;

BOOST_DESCRIBE_STRUCT(GuestProcess, (), (pid, length, pace_ms, credited, input, input_start))
BOOST_DESCRIBE_STRUCT(GuestMemory, (), (incarnation, processes, change_results))
BOOST_DESCRIBE_STRUCT(Disk, (), (generation, last_writer, lines))
BOOST_DESCRIBE_STRUCT(MemoryImage, (), (memory, disk_generation, usable))

namespace {

// Not the real record's name, since the FolderStore reads that.
constexpr const char* fake_image_file = "fake-image.json";

void write_out(const Folder& folder, const Path& path) {
  const auto write = [&](const char* name, const Json& content) {
    make_folder(path);
    File(path / name, O_WRONLY | O_CREAT).write_at(0, to_text(content));
  };
  if (folder.disk) {
    write(machine_file::disk, *folder.disk);
    write(machine_file::kernel, "what all folders share");
  }
  if (folder.image) write(fake_image_file, *folder.image);
}

Folder read_in(const Path& path) {
  Folder folder{.was_downloaded = true};
  if (const auto disk = read_file(path / machine_file::disk)) {
    folder.disk = std::make_shared<Disk>(Json::parse(*disk).get<Disk>());
  }
  if (const auto image = read_file(path / fake_image_file)) {
    folder.image = Json::parse(*image).get<MemoryImage>();
  }
  return folder;
}

}  // namespace

FolderStoreBridge::FolderStoreBridge(Computer& computer, cluster::FolderStore& real)
    : computer_(computer), real_(real), yard_(computer.data.root() / "bridge") {
  remove_path(yard_);
}

Task<std::optional<cluster::StoredFolder>> FolderStoreBridge::put(
    Holder holder, Path folder, cluster::ImageLayout layout,
    std::function<Task<bool>()> is_unchanged) {
  const Path path = new_path();
  bool had_vm = false;
  co_await blocking(computer_.site.runtime->pool, [&] {
    const Folder found = computer_.host.look_at(folder);
    had_vm = found.vm != nullptr;
    write_out(found, path);
  });
  const auto stored = co_await real_.put(holder, path, layout, is_unchanged);
  computer_.site.world.require(!stored || !had_vm, "only a folder with no VM is uploaded",
                               folder.native());
  co_return stored;
}

Task<void> FolderStoreBridge::get(cluster::StoredFolder stored, Path folder) {
  const Path path = new_path();
  co_await real_.get(stored, path);
  computer_.site.world.require(computer_.host.folders.emplace(folder, read_in(path)).second,
                               "a download makes a new folder", folder.native());
}

}  // namespace airlock::simulation
