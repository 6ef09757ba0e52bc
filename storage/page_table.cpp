#include "storage/page_table.hpp"

namespace airlock::storage {
namespace {

/// Joins pages into runs.
class RunJoiner {
 public:
  explicit RunJoiner(const std::function<void(PageRun)>& visit) : visit_(visit) {}

  void add(PageRun next) {
    const bool follows = run_.id == zero_page ? next.id == zero_page
                                              : next.id == run_.id + run_.range.count &&
                                                    run_.range.count < batch_pages;
    if (follows && next.range.first == run_.range.end()) {
      run_.range.count += next.range.count;
      return;
    }
    finish();
    run_ = next;
  }

  void finish() const {
    if (run_.range.count > 0) visit_(run_);
  }

 private:
  const std::function<void(PageRun)>& visit_;
  PageRun run_;
};

}  // namespace

PageId PageTable::leaf_id(std::uint64_t number) const {
  const auto found = leaves.find(number);
  return found == leaves.end() ? zero_page : found->second;
}

std::uint64_t PageTable::digest() const {
  std::vector<std::uint64_t> numbers{pages};
  for (const auto& [number, id] : leaves) numbers.insert(numbers.end(), {number, id});
  return checksum_of(bytes_of<std::uint64_t>(numbers));
}

Leaf read_leaf(PackReader& packs, PageId id) {
  Leaf leaf{};
  if (id != zero_page) packs.read(id).copy(reinterpret_cast<char*>(leaf.data()), page_bytes);
  return leaf;
}

void for_each_run(PackReader& packs, const PageTable& table, const PageRanges& ranges,
                  const std::function<void(PageRun)>& visit) {
  RunJoiner runs(visit);
  Leaf leaf{};
  PageId loaded = zero_page;
  for (const PageRange& range : ranges) {
    for (std::uint64_t page = range.first; page < range.end();) {
      const std::uint64_t end = std::min(range.end(), (page / leaf_pages + 1) * leaf_pages);
      const PageId id = table.leaf_id(page / leaf_pages);
      if (id == zero_page) {
        runs.add({{page, end - page}});
        page = end;
        continue;
      }
      if (std::exchange(loaded, id) != id) leaf = read_leaf(packs, id);
      for (; page < end; ++page) runs.add({{page, 1}, leaf[page % leaf_pages]});
    }
  }
  runs.finish();
}

}  // namespace airlock::storage
