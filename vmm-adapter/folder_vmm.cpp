#include "vmm-adapter/folder_vmm.hpp"

#include <csignal>

#include "vmm-adapter/machine_folder.hpp"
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
  co_await blocking(runtime_.pool, [&] { clone_machine_folder(image, to); });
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
