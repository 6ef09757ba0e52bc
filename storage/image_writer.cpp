#include "storage/image_writer.hpp"

namespace airlock::storage {
namespace {

// Bounds the deduplication index to about 70 MiB. Past this, equal pages are stored twice.
constexpr std::size_t indexed_pages_max = 2'000'000;
// Indexing a stored page is about this many times as fast as storing a new one.
constexpr std::uint64_t indexed_pages_per_new_page = 128;

// Every capture leaves a small pack of pages that never change again. Such thin packs are merged
// into the new one, or each capture would have to link one more pack than the last.
constexpr std::int64_t thin_pack_pointers = 256;
constexpr std::size_t thin_packs_max = 16;
constexpr std::int64_t moved_pages_max = 512;

void repoint(PageTable& table, PageId from, PageId to) {
  if (to != zero_page) ++table.pointers[pack_of(to)];
  if (from != zero_page && --table.pointers[pack_of(from)] == 0) {
    table.pointers.erase(pack_of(from));
  }
}

}  // namespace

ImageWriter::ImageWriter(const Path& folder, ImageRecord& record)
    : folder_(folder), record_(record), packs_(folder) {
  if (std::exchange(record.is_captured, false)) record.own_packs.clear();
}

PageId& ImageWriter::entry(PageTable& table, std::uint64_t page) {
  const std::uint64_t number = page / leaf_pages;
  if (leaf_.table != &table || leaf_.number != number) {
    close_leaf();
    leaf_ = {&table, number};
    const PageId id = table.leaf_id(number);
    if (pack_ && pack_of(id) == pack_->id()) {
      pack_->read(id).copy(reinterpret_cast<char*>(leaf_.pages.data()), page_bytes);
    } else {
      leaf_.pages = read_leaf(packs_, id);
    }
  }
  return leaf_.pages[page % leaf_pages];
}

void ImageWriter::set(PageTable& table, std::uint64_t page, PageId id) {
  const PageId before = std::exchange(entry(table, page), id);
  if (before == id) return;
  repoint(table, before, id);
  leaf_.has_changed = true;
}

void ImageWriter::close_leaf() {
  if (!std::exchange(leaf_.has_changed, false)) return;
  PageTable& table = *leaf_.table;
  const std::string_view page = bytes_of<PageId>(leaf_.pages);
  const PageId id = is_zero(page) ? zero_page : find_or_add(page, checksum_of(page), {});
  repoint(table, table.leaf_id(leaf_.number), id);
  table.leaves[leaf_.number] = id;
  if (id == zero_page) table.leaves.erase(leaf_.number);
}

bool ImageWriter::holds(PageId id, std::string_view page, std::uint64_t checksum) {
  if (id == zero_page) return false;
  if (pack_ && pack_of(id) == pack_->id()) return pack_->read(id) == page;
  return packs_.holds(id, page, checksum);
}

PageId ImageWriter::find_or_add(std::string_view page, std::uint64_t checksum,
                                PackWriter::Origin origin) {
  const auto known = by_checksum_.find(checksum);
  if (known != by_checksum_.end() && holds(known->second, page, checksum)) return known->second;
  if (pack_ && pack_->is_full()) {
    pack_->finish();
    pack_.reset();
  }
  if (!pack_) made_.insert(pack_.emplace(folder_).id());
  const PageId id = pack_->add(page, checksum, origin);
  if (by_checksum_.size() < indexed_pages_max) by_checksum_[checksum] = id;
  return id;
}

// Indexes stored pages for deduplication: a guest's page cache holds copies of its disk's pages.
void ImageWriter::index_stored_pages(std::uint64_t pages_to_store) {
  if (has_indexed_) return;
  std::map<PackId, std::int64_t> earlier = record_.pointers();
  std::erase_if(earlier, [this](const auto& pack) { return made_.contains(pack.first); });
  std::uint64_t stored = 0;
  for (const auto& [id, pointers] : earlier) stored += pointers;
  if (stored > pages_to_store * indexed_pages_per_new_page) return;
  has_indexed_ = true;
  by_checksum_.reserve(std::min(stored + pages_to_store, indexed_pages_max));
  for (const auto& [id, pointers] : earlier) {
    const Pack& pack = packs_.pack(id);
    for (std::uint64_t slot = 0; slot < pack.slots(); ++slot) {
      if (by_checksum_.size() >= indexed_pages_max / 2) return;
      if (const auto checksum = pack.checksum_at(slot)) by_checksum_[*checksum] = page_id(id, slot);
    }
  }
}

void ImageWriter::store_zeroes(PageTable& table, PageRange range) {
  for (std::uint64_t page = range.first; page < range.end();) {
    const std::uint64_t number = page / leaf_pages;
    const bool is_open = leaf_.table == &table && leaf_.number == number;
    const std::uint64_t end = std::min(range.end(), (number + 1) * leaf_pages);
    if (is_open || table.leaves.contains(number)) {
      for (; page < end; ++page) set(table, page, zero_page);
    }
    page = end;
  }
}

void ImageWriter::store_data(PageTable& table, const File& draft, PageRange batch, bool may_share) {
  const std::string_view pages = read_pages(draft, batch, buffer_);
  for (std::uint64_t number = batch.first; number < batch.end(); ++number) {
    const std::string_view page = pages.substr((number - batch.first) * page_bytes, page_bytes);
    if (is_zero(page)) {
      set(table, number, zero_page);
    } else if (const std::uint64_t checksum = checksum_of(page);
               !holds(entry(table, number), page, checksum)) {
      set(table, number, find_or_add(page, checksum, {may_share ? &draft : nullptr, number}));
    }
  }
}

void ImageWriter::store(PageTable& table, const Changes& changes) {
  table.pages = changes.draft.size() / page_bytes;
  PageRanges data;
  for (const PageRange& range : changes.ranges) {
    for (const PageRange& part : data_ranges(changes.draft, range)) append(data, part);
  }
  index_stored_pages(pages_in(data));

  auto next_data = data.begin();
  for (const PageRange& range : union_of(changes.ranges, {})) {
    std::uint64_t page = range.first;
    for (; next_data != data.end() && next_data->first < range.end(); ++next_data) {
      store_zeroes(table, {page, next_data->first - page});
      for_each_batch({*next_data}, [&](PageRange batch) {
        store_data(table, changes.draft, batch, changes.is_whole);
      });
      page = next_data->end();
    }
    store_zeroes(table, {page, range.end() - page});
  }
  close_leaf();
  if (pack_) pack_->flush();
}

std::set<PackId> ImageWriter::choose_packs_to_merge() const {
  std::multimap<std::int64_t, PackId> thin;
  for (const auto& [id, pointers] : record_.pointers()) {
    const bool may_merge = !made_.contains(id) && !record_.template_packs.contains(id);
    if (may_merge && pointers < thin_pack_pointers) thin.emplace(pointers, id);
  }
  std::set<PackId> to_merge;
  if (thin.size() <= thin_packs_max) return to_merge;
  std::int64_t moved = 0;
  for (const auto& [pointers, id] : thin) {
    moved += pointers;
    if (moved <= moved_pages_max) to_merge.insert(id);
  }
  return to_merge;
}

void ImageWriter::move_pages_out_of(PageTable& table, const std::set<PackId>& to_merge) {
  const auto is_named = [&](PackId id) { return table.pointers.contains(id); };
  for (const auto& [number, id] : std::map(table.leaves)) {
    if (std::ranges::none_of(to_merge, is_named)) return;
    for (std::uint64_t page = number * leaf_pages; page < (number + 1) * leaf_pages; ++page) {
      const PageId before = entry(table, page);
      if (before == zero_page || !to_merge.contains(pack_of(before))) continue;
      const std::string bytes(packs_.read(before));
      set(table, page, find_or_add(bytes, checksum_of(bytes), {}));
    }
    if (to_merge.contains(pack_of(id))) leaf_.has_changed = true;
    close_leaf();
  }
}

void ImageWriter::finish() {
  if (const std::set<PackId> to_merge = choose_packs_to_merge(); !to_merge.empty() && pack_) {
    by_checksum_.clear();  // Otherwise deduplication would keep the pages in their old packs.
    move_pages_out_of(record_.memory, to_merge);
    move_pages_out_of(record_.disk, to_merge);
  }
  if (pack_) pack_->finish();
  record_.own_packs.merge(made_);
  const std::map<PackId, std::int64_t> used = record_.pointers();
  for (std::set<PackId>* packs : {&record_.own_packs, &record_.template_packs}) {
    std::erase_if(*packs, [&](PackId id) { return !used.contains(id); });
  }
}

void drop_parent_if_damaged(const Path& folder, const Error& error) {
  if (is_damage(error)) std::filesystem::remove(folder / parent_file);
}

void update_folder(const Path& folder, ImageRecord& record,
                   const std::function<void(ImageWriter&)>& work) {
  const File lock = lock_folder(folder);
  Result<Done> outcome = attempt([&] {
    ImageWriter writer(folder, record);
    work(writer);
    return Done{};
  });
  if (const Error* error = outcome.error()) drop_parent_if_damaged(folder, *error);
  remove_unused_packs(folder);
  outcome.value();
}

}  // namespace airlock::storage
