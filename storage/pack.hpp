#pragma once

#include <map>

#include "base/error.hpp"
#include "storage/sparse_file.hpp"

/// A pack is an immutable file of pages, followed by a checksum for each. Folders share packs by
/// hard links, so the filesystem frees a pack when the last folder removes its link. Calls wait for
/// the disk.
namespace airlock::storage {

/// 48 random bits.
using PackId = std::uint64_t;

/// The permanent address of a stored page: its pack, and in the low 16 bits its slot there.
using PageId = std::uint64_t;
inline constexpr PageId zero_page = 0;

inline constexpr std::uint64_t pack_pages_max = 8192;

inline PageId page_id(PackId pack, std::uint64_t slot) { return pack << 16 | slot; }
inline PackId pack_of(PageId page) { return page >> 16; }
inline std::uint64_t slot_of(PageId page) { return page & 0xffff; }

std::string pack_name(PackId pack);
std::optional<PackId> pack_named(std::string_view file_name);

/// XXH3. It detects damage, but a guest could forge it, so deduplication also compares bytes.
std::uint64_t checksum_of(std::string_view bytes);

/// `what` completes "the store is damaged: ".
Failure damaged_store(const std::string& what);
bool is_damage(const Error& error);

template <class Number>
std::string_view bytes_of(std::span<const Number> numbers) {
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size_bytes()};
}

/// A pack opened for reading. A pack that the Collector has compacted has holes for freed pages.
class Pack {
 public:
  /// Opens the pack. Throws damaged_store() if it is missing.
  Pack(const Path& folder, PackId id);

  [[nodiscard]] const File& file() const { return file_; }
  [[nodiscard]] std::uint64_t slots() const { return sums_.size(); }
  /// Returns the page's checksum, or nullopt if the pack has no page in that slot.
  [[nodiscard]] std::optional<std::uint64_t> checksum_at(std::uint64_t slot) const;

  /// Reads pages into `buffer`. Throws damaged_store() unless all match their checksums.
  std::string_view read(PageRange slots, std::string& buffer) const;
  /// Like read(), without checksums. Returns nullopt if the slots lie past the pack's end.
  std::optional<std::string_view> read_unchecked(PageRange slots, std::string& buffer) const;

  /// Writes a copy of the pack with only the `kept` slots. Pages keep their slots, and so ids.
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

  /// Returns the open pack. The reference is valid until the next call.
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

/// Writes one new pack into a folder. The pack is readable only after finish().
class PackWriter {
 public:
  /// The file and page that a page came from, so that the pack can reflink instead of copying.
  struct Origin {
    const File* file = nullptr;
    std::uint64_t page = 0;
  };

  explicit PackWriter(const Path& folder);

  [[nodiscard]] PackId id() const { return id_; }
  [[nodiscard]] bool is_full() const { return sums_.size() == pack_pages_max; }

  PageId add(std::string_view page, std::uint64_t checksum, Origin origin);
  /// Reads back a page that has been added. The result is valid until the next call.
  std::string_view read(PageId id);
  /// Writes the buffered pages. Call it before an origin's file is changed or closed.
  void flush();
  /// Appends the checksums and syncs the file, but not its folder.
  void finish();

 private:
  void end_run();

  PackId id_;
  File file_;
  std::vector<std::uint64_t> sums_;
  std::string unwritten_;  ///< The newest pages, still buffered.
  Origin run_origin_;      ///< Where the last `run_pages_` pages, all consecutive, came from.
  std::uint64_t run_pages_ = 0;
  bool has_reflinks_ = true;
  std::string buffer_;
};

}  // namespace airlock::storage
