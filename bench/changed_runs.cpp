#include "bench/changed_runs.hpp"

#include "storage/pack.hpp"
#include "vmm-adapter/jail/private_memory.hpp"
#include "vmm-adapter/machine_folder.hpp"
#include "vmm-adapter/process_memory.hpp"

namespace airlock::bench {

using storage::page_bytes;

bool maps_privately(const Process& qemu, const Path& folder) {
  return !mappings_of(qemu.pid(), folder / machine_file::memory).empty();
}

void write_changed_runs(const Process& qemu, const Path& folder) {
  const RamMapping ram = mappings_of(qemu.pid(), folder / machine_file::memory).at(0);
  const File memory("/proc/" + std::to_string(qemu.pid()) + "/mem", O_RDONLY);
  const auto is_own = [](std::uint64_t /*page*/, PageState state) { return state.is_own(); };
  std::string runs;
  std::string buffer;
  for_each_batch(find_pages(qemu.pid(), ram, is_own), [&](storage::PageRange batch) {
    const jail::ChangedRun run{batch.first * page_bytes, batch.count * page_bytes};
    runs += storage::bytes_of<jail::ChangedRun>({&run, 1});
    runs +=
        storage::read_pages(memory, {ram.address / page_bytes + batch.first, batch.count}, buffer);
  });
  File(folder / machine_file::changes, O_WRONLY | O_CREAT).write_at(0, runs);
}

void merge_many_runs(const Path& folder) {
  constexpr std::size_t unshared_bytes_max = 8 * 1024 * 1024;
  const auto changes = File::open_if_present(folder / machine_file::changes, O_RDONLY);
  if (!changes || changes->size() <= unshared_bytes_max) return;
  const std::string runs = changes->read_at(0, changes->size());
  const Path draft = folder / "memory.new";
  copy_sparse_file(folder / machine_file::memory, draft);
  const File merged(draft, O_WRONLY);
  for (std::size_t at = 0; at < runs.size();) {
    jail::ChangedRun run{};
    at += runs.copy(reinterpret_cast<char*>(&run), sizeof run, at);
    merged.write_at(run.offset, std::string_view(runs).substr(at, run.length));
    at += run.length;
  }
  rename(draft, folder / machine_file::memory);
  std::filesystem::remove(folder / machine_file::changes);
}

}  // namespace airlock::bench
