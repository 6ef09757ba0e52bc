#include "storage/pack.hpp"

#include <fmt/core.h>
#include <xxh_x86dispatch.h>

#include <charconv>
#include <cstring>

#include "base/crypto.hpp"

namespace airlock::storage {
namespace {

constexpr std::uint64_t slot_bytes = page_bytes + sizeof(std::uint64_t);
constexpr std::size_t open_packs_max = 128;
constexpr std::size_t unwritten_bytes_max = 2 * 1024 * 1024;
constexpr const char* damage_reason = "store_damaged";

PackId new_pack_id() {
  PackId id = 0;
  while (id == 0) std::memcpy(&id, random_bytes(6).data(), 6);
  return id;
}

File open_pack(const Path& folder, PackId id) {
  std::optional<File> file = File::open_if_present(folder / pack_name(id), O_RDONLY);
  if (!file) throw damaged_store(pack_name(id) + " is missing");
  return std::move(*file);
}

void seal_pack(const File& file, const std::vector<std::uint64_t>& sums) {
  file.write_at(sums.size() * page_bytes, bytes_of<std::uint64_t>(sums));
  file.sync();
}

}  // namespace

std::string pack_name(PackId pack) { return fmt::format("{:012x}.pack", pack); }

std::optional<PackId> pack_named(std::string_view file_name) {
  PackId id = 0;
  std::from_chars(file_name.data(), file_name.data() + file_name.size(), id, 16);
  return file_name == pack_name(id) ? std::optional(id) : std::nullopt;
}

std::uint64_t checksum_of(std::string_view bytes) {
  return XXH3_64bits_dispatch(bytes.data(), bytes.size());
}

Failure damaged_store(const std::string& what) {
  return {Errc::failed_precondition, "the store is damaged: " + what, {{"reason", damage_reason}}};
}

bool is_damage(const Error& error) { return reason_from(error, "").code == damage_reason; }

Pack::Pack(const Path& folder, PackId id)
    : id_(id),
      file_(open_pack(folder, id)),
      sums_(std::min(file_.size() / slot_bytes, pack_pages_max)) {
  const std::string stored = file_.read_at(slots() * page_bytes, slots() * sizeof(std::uint64_t));
  stored.copy(reinterpret_cast<char*>(sums_.data()), stored.size());
}

// Stored checksums are XORed with the pack's id, which detects a pack under the wrong name.
std::optional<std::uint64_t> Pack::checksum_at(std::uint64_t slot) const {
  if (slot >= slots() || sums_[slot] == 0) return std::nullopt;
  return sums_[slot] ^ id_;
}

std::optional<std::string_view> Pack::read_unchecked(PageRange slots, std::string& buffer) const {
  if (slots.end() > sums_.size()) return std::nullopt;
  return read_pages(file_, slots, buffer);
}

std::string_view Pack::read(PageRange slots, std::string& buffer) const {
  const std::optional<std::string_view> pages = read_unchecked(slots, buffer);
  for (std::uint64_t place = 0; place < slots.count; ++place) {
    if (!pages || checksum_at(slots.first + place) !=
                      checksum_of(pages->substr(place * page_bytes, page_bytes))) {
      throw damaged_store(fmt::format("page {} of {} does not match its checksum",
                                      slots.first + place, pack_name(id_)));
    }
  }
  return pages.value_or("");
}

// Checksums are copied unverified, so a damaged page stays detectable and blocks no other.
void Pack::copy_to(const File& copy, const PageRanges& kept) const {
  std::vector<std::uint64_t> sums(slots());
  std::string buffer;
  for_each_batch(kept, [&](PageRange batch) {
    require_room(copy, batch.count * page_bytes);
    if (batch.count < reflinked_pages_min || !reflink_pages(file_, batch, copy, batch.first)) {
      copy.write_at(batch.first * page_bytes, read_pages(file_, batch, buffer));
    }
    std::copy_n(&sums_.at(batch.first), batch.count, &sums[batch.first]);
  });
  seal_pack(copy, sums);
}

const Pack& PackReader::pack(PackId id) {
  if (open_.size() >= open_packs_max && !open_.contains(id)) open_.clear();
  return open_.try_emplace(id, folder_, id).first->second;
}

std::string_view PackReader::read(PageId first, std::uint64_t count) {
  return pack(pack_of(first)).read({slot_of(first), count}, buffer_);
}

bool PackReader::holds(PageId id, std::string_view page, std::uint64_t checksum) {
  const Pack& home = pack(pack_of(id));
  return home.checksum_at(slot_of(id)) == checksum &&
         home.read_unchecked({slot_of(id), 1}, buffer_) == page;
}

PackWriter::PackWriter(const Path& folder)
    : id_(new_pack_id()), file_(folder / pack_name(id_), O_RDWR | O_CREAT | O_EXCL) {}

PageId PackWriter::add(std::string_view page, std::uint64_t checksum, Origin origin) {
  if (origin.file != run_origin_.file || origin.page != run_origin_.page + run_pages_) end_run();
  if (run_pages_++ == 0) run_origin_ = origin;
  unwritten_ += page;
  sums_.push_back(checksum ^ id_);
  if (unwritten_.size() >= unwritten_bytes_max) flush();
  return page_id(id_, sums_.size() - 1);
}

void PackWriter::end_run() {
  const std::uint64_t pages = std::exchange(run_pages_, 0);
  if (!has_reflinks_ || run_origin_.file == nullptr || pages < reflinked_pages_min) return;
  has_reflinks_ =
      reflink_pages(*run_origin_.file, {run_origin_.page, pages}, file_, sums_.size() - pages);
  if (!has_reflinks_) return;
  const std::uint64_t offset = sums_.size() * page_bytes - unwritten_.size();
  unwritten_.resize(unwritten_.size() - pages * page_bytes);
  require_room(file_, unwritten_.size());
  file_.write_at(offset, unwritten_);
  unwritten_.clear();
}

void PackWriter::flush() {
  end_run();
  require_room(file_, unwritten_.size());
  file_.write_at(sums_.size() * page_bytes - unwritten_.size(), unwritten_);
  unwritten_.clear();
}

std::string_view PackWriter::read(PageId id) {
  const std::uint64_t written = sums_.size() - unwritten_.size() / page_bytes;
  if (slot_of(id) < written) return read_pages(file_, {slot_of(id), 1}, buffer_);
  return std::string_view(unwritten_).substr((slot_of(id) - written) * page_bytes, page_bytes);
}

void PackWriter::finish() {
  flush();
  seal_pack(file_, sums_);
}

}  // namespace airlock::storage
