#include "storage/flat_file.hpp"

#include <future>

namespace airlock::storage {
namespace {

constexpr unsigned comparing_threads_max = 4;
/// Stripes of this size are dealt round-robin to threads, as a disk's data lies in few places.
constexpr std::uint64_t stripe_pages = 8 * leaf_pages;

class Comparison {
 public:
  Comparison(const File& file, const Path& folder, const PageTable& table, const BlockMap& blocks)
      : file_(file), table_(table), blocks_(blocks), packs_(folder) {}

  PageRanges of(const PageRanges& ranges) {
    for_each_run(packs_, table_, ranges, [this](PageRun run) {
      run.id == zero_page ? compare_with_zeroes(run.range) : compare_with_pack(run);
    });
    return std::move(differing_);
  }

 private:
  void compare_with_zeroes(PageRange range) {
    for_each_batch(data_ranges(file_, range), [this](PageRange batch) {
      const std::string_view pages = read_pages(file_, batch, file_buffer_);
      for (std::uint64_t place = 0; place < batch.count; ++place) {
        if (!is_zero(pages.substr(place * page_bytes)))
          append(differing_, {batch.first + place, 1});
      }
    });
  }

  // A damaged stored page counts as differing, so that restoring it reports the damage.
  void compare_with_pack(PageRun run) {
    const Pack& pack = packs_.pack(pack_of(run.id));
    if (!blocks_.is_empty()) {
      const BlockMap& of_pack =
          pack_blocks_.try_emplace(pack_of(run.id), pack.file()).first->second;
      if (blocks_.shares(run.range, of_pack, slot_of(run.id))) return;
    }
    const std::string_view pages = read_pages(file_, run.range, file_buffer_);
    const auto stored = pack.read_unchecked({slot_of(run.id), run.range.count}, pack_buffer_);
    for (std::uint64_t place = 0; place < run.range.count; ++place) {
      const std::string_view page = pages.substr(place * page_bytes, page_bytes);
      if (!stored || stored->substr(place * page_bytes, page_bytes) != page ||
          pack.checksum_at(slot_of(run.id) + place) != checksum_of(page)) {
        append(differing_, {run.range.first + place, 1});
      }
    }
  }

  const File& file_;
  const PageTable& table_;
  const BlockMap& blocks_;
  PackReader packs_;
  std::map<PackId, BlockMap> pack_blocks_;
  std::string file_buffer_;
  std::string pack_buffer_;
  PageRanges differing_;
};

}  // namespace

PageRanges differing_pages(const File& file, const Path& folder, const PageTable& table,
                           const BlockMap& blocks) {
  const std::uint64_t pages = file.size() / page_bytes;
  const std::uint64_t threads =
      std::clamp(std::thread::hardware_concurrency(), 1U, comparing_threads_max);
  const auto compare_stripes = [&](std::uint64_t thread) {
    PageRanges stripes;
    for (std::uint64_t first = thread * stripe_pages; first < pages;
         first += threads * stripe_pages) {
      append(stripes, {first, std::min(stripe_pages, pages - first)});
    }
    return Comparison(file, folder, table, blocks).of(stripes);
  };
  std::vector<std::future<PageRanges>> others;
  others.reserve(threads);
  for (std::uint64_t thread = 1; thread < threads; ++thread) {
    others.push_back(std::async(std::launch::async, compare_stripes, thread));
  }
  PageRanges differing = compare_stripes(0);
  for (std::future<PageRanges>& other : others) differing = union_of(differing, other.get());
  return differing;
}

void restore_pages(const File& file, const Path& folder, const PageTable& table,
                   const PageRanges& ranges, bool checks_free_space) {
  PackReader packs(folder);
  bool has_reflinks = true;
  std::uint64_t gathered_at = 0;
  std::string gathered;
  // Writes are batched, since adjacent pages are seldom adjacent in a pack and a write is costly.
  const auto write_gathered = [&] {
    if (checks_free_space && !gathered.empty()) require_room(file, gathered.size());
    file.write_at(gathered_at, gathered);
    gathered.clear();
  };
  for_each_run(packs, table, ranges, [&](PageRun run) {
    if (run.id == zero_page) {
      if (!data_ranges(file, run.range).empty()) zero_pages(file, run.range);
      return;
    }
    const std::string_view pages = packs.read(run.id, run.range.count);
    if (has_reflinks && run.range.count >= reflinked_pages_min) {
      has_reflinks = reflink_pages(packs.pack(pack_of(run.id)).file(),
                                   {slot_of(run.id), run.range.count}, file, run.range.first);
      if (has_reflinks) return;
    }
    const std::uint64_t offset = run.range.first * page_bytes;
    if (offset != gathered_at + gathered.size() || gathered.size() >= batch_pages * page_bytes) {
      write_gathered();
      gathered_at = offset;
    }
    gathered += pages;
  });
  write_gathered();
}

File restore_file(const Path& to, const Path& folder, const PageTable& table) {
  File file(to, O_RDWR | O_CREAT | O_EXCL);
  file.resize(table.pages * page_bytes);
  restore_pages(file, folder, table, {{0, table.pages}});
  return file;
}

PageRanges check_pages(const Path& folder, const PageTable& table, const PageRanges& ranges) {
  PackReader packs(folder);
  PageRanges stored;
  for_each_run(packs, table, ranges, [&](PageRun run) {
    if (run.id == zero_page) return;
    packs.read(run.id, run.range.count);
    append(stored, run.range);
  });
  return stored;
}

Changes copy_changes(const File& file, PageRanges ranges, const Path& folder) {
  Changes changes{make_draft(folder), std::move(ranges)};
  changes.draft.resize(file.size());
  PageRanges data;
  for (const PageRange& range : changes.ranges) {
    for (const PageRange& part : data_ranges(file, range)) append(data, part);
  }
  require_room(changes.draft, pages_in(data) * page_bytes);
  std::string buffer;
  for_each_batch(data, [&](PageRange batch) {
    changes.draft.write_at(batch.first * page_bytes, read_pages(file, batch, buffer));
  });
  return changes;
}

}  // namespace airlock::storage
