#pragma once

#include <map>

#include "base/error.hpp"
#include "storage/sparse_file.hpp"

/// A pack is a file of pages that never changes, followed by a checksum for each. Folders share
/// packs by hard links, so the filesystem frees one when the last folder lets go of it.
/// Calls wait for the disk.
namespace airlock::storage {

/// 48 random bits.
using PackId = std::uint64_t;

/// Names a page's content for good: its pack, and in the low 16 bits its slot there.
using PageId = std::uint64_t;
inline constexpr PageId zero_page = 0;

inline constexpr std::uint64_t pack_pages_max = 8192;

inline PageId page_id(PackId pack, std::uint64_t slot) { return pack << 16 | slot; }
inline PackId pack_of(PageId page) { return page >> 16; }
inline std::uint64_t slot_of(PageId page) { return page & 0xffff; }

std::string pack_name(PackId pack);
std::optional<PackId> pack_named(std::string_view file_name);

/// XXH3. It finds damage, but a guest could forge it, so equal sums never stand for equal pages.
std::uint64_t checksum_of(std::string_view bytes);

/// `what` completes "the store is damaged: ".
Failure damaged_store(const std::string& what);
bool is_damage(const Error& error);

template <class Number>
std::string_view bytes_of(std::span<const Number> numbers) {
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size_bytes()};
}

/// An open pack. The collector's copies have holes for the pages that it has dropped.
class Pack {
 public:
  /// Throws damaged_store() if it is missing.
  Pack(const Path& folder, PackId id);

  [[nodiscard]] const File& file() const { return file_; }
  [[nodiscard]] std::uint64_t slots() const { return sums_.size(); }
  /// Empty if the pack does not have that page.
  [[nodiscard]] std::optional<std::uint64_t> checksum_at(std::uint64_t slot) const;

  /// The result lies in `buffer`. Throws damaged_store() unless every page is sound.
  std::string_view read(PageRange slots, std::string& buffer) const;
  /// Empty if they cannot be read.
  std::optional<std::string_view> read_unchecked(PageRange slots, std::string& buffer) const;

  /// Writes a pack with the same name for each of its pages, but with only `kept` of them.
  void copy_to(const File& copy, const PageRanges& kept) const;

 private:
  PackId id_;
  File file_;
  std::vector<std::uint64_t> sums_;
};

/// Opens a folder's packs as they are needed. For one thread.
class PackReader {
 public:
  explicit PackReader(Path folder) : folder_(std::move(folder)) {}

  /// Valid until the next call.
  const Pack& pack(PackId id);

  /// Reads pages in consecutive slots, and checks them. The result is valid until the next call.
  std::string_view read(PageId first, std::uint64_t count = 1);

  /// Whether the stored page is sound, and has these bytes.
  bool holds(PageId id, std::string_view page, std::uint64_t checksum);

 private:
  Path folder_;
  std::map<PackId, Pack> open_;
  std::string buffer_;
};

/// Makes one new pack in a folder. It is whole only after finish().
class PackWriter {
 public:
  /// Where a page was read. If the filesystem can, the pack shares that block.
  struct Origin {
    const File* file = nullptr;
    std::uint64_t page = 0;
  };

  explicit PackWriter(const Path& folder);

  [[nodiscard]] PackId id() const { return id_; }
  [[nodiscard]] bool is_full() const { return sums_.size() == pack_pages_max; }

  PageId add(std::string_view page, std::uint64_t checksum, Origin origin);
  /// Of a page that has been added. The result is valid until the next call.
  std::string_view read(PageId id);
  /// Call it before an origin's file changes or is closed.
  void flush();
  /// Syncs the file, but not its folder.
  void finish();

 private:
  void end_run();

  PackId id_;
  File file_;
  std::vector<std::uint64_t> sums_;
  std::string unwritten_;  ///< The last pages.
  Origin run_origin_;      ///< Of the last `run_pages_`, which were consecutive there.
  std::uint64_t run_pages_ = 0;
  bool has_reflinks_ = true;
  std::string buffer_;
};

}  // namespace airlock::storage
