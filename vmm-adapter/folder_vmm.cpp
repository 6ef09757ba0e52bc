#include "vmm-adapter/folder_vmm.hpp"

#include <csignal>

#include "vmm-adapter/machine_folder.hpp"
#include "vmm-adapter/memory_image.hpp"
#include "vmm-adapter/process.hpp"

namespace airlock {

Task<void> FolderVmm::halt(Path folder) {
  const std::optional<Process> process = co_await blocking(
      runtime_.pool, [&] { return Process::find(folder / machine_file::process_record); });
  if (!process) co_return;
  process->signal(SIGKILL);
  co_await process->ended();
}

Task<void> FolderVmm::clone(Path image, Path to) {
  co_await blocking(runtime_.pool, [&] { clone_machine_folder(image, to, copy_sparse_file); });
}

Task<void> FolderVmm::share(Path image, Path to) {
  co_await blocking(runtime_.pool, [&] { clone_machine_folder(image, to, share_file); });
}

Task<bool> FolderVmm::has_image(Path folder) {
  co_return co_await blocking(runtime_.pool, [&] { return has_memory_image(folder); });
}

Task<void> FolderVmm::discard_image(Path folder) {
  co_await blocking(runtime_.pool, [&] { discard_memory_image(folder); });
}

Task<void> FolderVmm::move(Path from, Path to) {
  co_await blocking(runtime_.pool, [&] { move_path(from, to); });
}

Task<void> FolderVmm::remove(Path folder) {
  co_await halt(folder);
  co_await blocking(runtime_.pool, [&] { remove_path(folder); });
}

Task<std::vector<std::string>> FolderVmm::list(Path parent) {
  co_return co_await blocking(runtime_.pool, [&] { return list_folder(parent); });
}

}  // namespace airlock
