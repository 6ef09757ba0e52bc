#pragma once

#include <boost/unordered/unordered_flat_map.hpp>

#include "storage/flat_file.hpp"
#include "storage/image_record.hpp"

namespace airlock::storage {

/// Applies Changes to the page tables of an ImageRecord, and writes the pages that are not stored
/// yet into new packs. Calls wait for the disk.
class ImageWriter {
 public:
  ImageWriter(const Path& folder, ImageRecord& record);

  /// Applies `changes` to `table`, which is the record's disk or memory. Store the disk first: the
  /// memory holds copies of disk pages, and only the disk's can be reflinked to the flat file.
  void store(PageTable& table, const Changes& changes);

  /// Syncs the new packs, but not the folder.
  void finish();

 private:
  struct OpenLeaf {
    PageTable* table = nullptr;
    std::uint64_t number = 0;
    Leaf pages{};
    bool has_changed = false;
  };

  PageId& entry(PageTable& table, std::uint64_t page);
  void set(PageTable& table, std::uint64_t page, PageId id);
  void close_leaf();
  void store_zeroes(PageTable& table, PageRange range);
  void store_data(PageTable& table, const File& draft, PageRange batch, bool may_share);
  bool holds(PageId id, std::string_view page, std::uint64_t checksum);
  PageId find_or_add(std::string_view page, std::uint64_t checksum, PackWriter::Origin origin);
  void index_stored_pages(std::uint64_t pages_to_store);
  [[nodiscard]] std::set<PackId> choose_packs_to_merge() const;
  void move_pages_out_of(PageTable& table, const std::set<PackId>& to_merge);

  Path folder_;
  ImageRecord& record_;
  PackReader packs_;
  std::optional<PackWriter> pack_;
  std::set<PackId> made_;
  OpenLeaf leaf_;
  boost::unordered_flat_map<std::uint64_t, PageId> by_checksum_;
  bool has_indexed_ = false;
  std::string buffer_;
};

/// Removes parent.json if `error` is store damage, so that the next image is stored in full from
/// the running guest. Hold the folder's lock.
void drop_parent_if_damaged(const Path& folder, const Error& error);

/// Runs `work`, which must finish the writer and write the record, under the folder's lock.
/// Whether it fails or not, the folder is left with only the packs that its record names.
void update_folder(const Path& folder, ImageRecord& record,
                   const std::function<void(ImageWriter&)>& work);

}  // namespace airlock::storage
