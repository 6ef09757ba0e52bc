#include "vmm-adapter/process_memory.hpp"

#include <sys/stat.h>

#include <sstream>

#include "base/error.hpp"

namespace airlock {
namespace {

constexpr std::uint64_t pages_per_survey = 16 * 1024;

}  // namespace

// A line of /proc/PID/maps reads `start-end rw-p offset device inode path`.
std::vector<RamMapping> mappings_of(int pid, const Path& file) {
  std::vector<RamMapping> mappings;
  struct stat status{};
  if (stat(file.c_str(), &status) != 0) return mappings;
  std::istringstream lines(read_file("/proc/" + std::to_string(pid) + "/maps").value_or(""));
  for (std::string line; std::getline(lines, line);) {
    if (line.find("/" + file.filename().string()) == std::string::npos) continue;
    std::uint64_t start = 0;
    std::uint64_t end = 0;
    std::uint64_t offset = 0;
    std::uint64_t inode = 0;
    char dash = 0;
    std::string rights;
    std::string device;
    std::istringstream(line) >> std::hex >> start >> dash >> end >> rights >> offset >> device >>
        std::dec >> inode;
    if (inode != status.st_ino || rights != "rw-p") continue;
    mappings.push_back(
        {{offset / storage::page_bytes, (end - start) / storage::page_bytes}, start - offset});
  }
  std::ranges::sort(mappings, {}, [](const RamMapping& part) { return part.pages.first; });
  return mappings;
}

storage::PageRanges find_pages(int pid, const RamMapping& part,
                               const std::function<bool(std::uint64_t, PageState)>& is_wanted) {
  const File page_map("/proc/" + std::to_string(pid) + "/pagemap", O_RDONLY);
  storage::PageRanges found;
  std::vector<PageState> states;
  for (std::uint64_t first = part.pages.first; first < part.pages.end(); first += states.size()) {
    states.resize(std::min(pages_per_survey, part.pages.end() - first));
    const std::size_t bytes = states.size() * sizeof(PageState);
    const std::uint64_t entry = part.address / storage::page_bytes + first;
    // A process that has ended reads as empty.
    if (page_map.read_at(entry * sizeof(PageState), bytes)
            .copy(reinterpret_cast<char*>(states.data()), bytes) != bytes) {
      throw Failure(Errc::operation_failed, "the VMM's memory has gone");
    }
    for (std::uint64_t place = 0; place < states.size(); ++place) {
      if (is_wanted(first + place, states[place])) append(found, {first + place, 1});
    }
  }
  return found;
}

}  // namespace airlock
