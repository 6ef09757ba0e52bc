#include "storage/collector.hpp"

#include <spdlog/spdlog.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <bitset>
#include <deque>
#include <unordered_set>

namespace airlock::storage {
namespace {

// A pack is compacted once 1/16 of it is unused, which bounds both waste and copying.
constexpr std::uint64_t dead_share_divisor = 16;
constexpr const char* pack_draft_file = "pack.new";

struct Holder {
  Path folder;
  std::uint64_t image = 0;  ///< A digest of the folder's page tables.
};

struct HeldPack {
  std::vector<const Holder*> holders;
  bool is_known = true;                                 ///< False if a holder could not be read.
  std::unique_ptr<std::bitset<pack_pages_max>> needed;  ///< By slot. Null if not examined.
};

using HeldPacks = std::map<PackId, HeldPack>;

ImageRecord newest_record(const Path& folder) {
  std::optional<ImageRecord> image = read_record(folder / image_file);
  return image ? std::move(*image) : read_parent(folder);
}

std::uint64_t digest_of_needs(const ImageRecord& record) {
  return record.memory.digest() * 31 + record.disk.digest();
}

// A path that follows the open folder, since a rollback may put another under its name.
Path path_through(const File& folder) {
  return "/proc/self/fd/" + std::to_string(folder.descriptor());
}

void note_packs(Holder& holder, HeldPacks& packs) {
  const ImageRecord record = newest_record(holder.folder);
  holder.image = digest_of_needs(record);
  const std::map<PackId, std::int64_t> used = record.pointers();
  for (const auto& [id, pointers] : used) {
    if (!record.template_packs.contains(id)) packs[id].holders.push_back(&holder);
  }
  // Stray files are left by a crash, or belong to a running capture, which holds the lock.
  const auto is_stray = [&](const std::string& name) {
    const std::optional<PackId> id = pack_named(name);
    return name == pack_draft_file || (id && !used.contains(*id));
  };
  if (std::ranges::none_of(list_folder(holder.folder), is_stray)) return;
  const File lock = lock_folder(holder.folder);
  std::filesystem::remove(path_through(lock) / pack_draft_file);
  remove_unused_packs(path_through(lock));
}

/// Marks the pages that a folder needs. Throws if it is unreadable or changed since note_packs().
void mark_needs(const Holder& holder, HeldPacks& packs, std::unordered_set<PageId>& seen_leaves) {
  const ImageRecord record = newest_record(holder.folder);
  if (digest_of_needs(record) != holder.image) throw Failure(Errc::conflict, "it has changed");
  const auto mark = [&](PageId page) {
    const auto found = packs.find(pack_of(page));
    if (found != packs.end() && found->second.needed) found->second.needed->set(slot_of(page));
  };
  PackReader reader(holder.folder);
  for (const PageTable* table : {&record.memory, &record.disk}) {
    for (const auto& [number, id] : table->leaves) {
      if (seen_leaves.contains(id)) continue;
      mark(id);
      std::ranges::for_each(read_leaf(reader, id), mark);
      seen_leaves.insert(id);
    }
  }
}

void mark_all(HeldPacks& packs) {
  std::map<const Holder*, std::vector<HeldPack*>> examined;
  for (auto& [id, pack] : packs) {
    if (!pack.needed) continue;
    for (const Holder* holder : pack.holders) examined[holder].push_back(&pack);
  }
  std::unordered_set<PageId> seen_leaves;
  for (const auto& [holder, its_packs] : examined) {
    const auto marked = attempt([&] { return mark_needs(*holder, packs, seen_leaves), Done{}; });
    if (marked.error() == nullptr) continue;
    for (HeldPack* pack : its_packs) pack->is_known = false;
  }
}

ino_t inode_of(const Path& file) {
  struct stat status{};
  return stat(file.c_str(), &status) == 0 ? status.st_ino : 0;
}

/// Compacts a pack for holders that link the same file of it. Returns the bytes freed.
std::uint64_t compact_pack(PackId id, const std::bitset<pack_pages_max>& needed,
                           const std::vector<const Holder*>& holders) {
  const Pack pack(holders.front()->folder, id);
  PageRanges kept;
  std::uint64_t dead = 0;
  for (std::uint64_t slot = 0; slot < pack.slots(); ++slot) {
    if (!pack.checksum_at(slot)) continue;
    needed[slot] ? append(kept, {slot, 1}) : void(++dead);
  }
  if (dead * dead_share_divisor < dead + pages_in(kept) || dead == 0) return 0;

  std::optional<File> has_copy;
  for (const Holder* holder : holders) {
    File lock = lock_folder(holder->folder);
    const Path folder = path_through(lock);
    if (digest_of_needs(newest_record(folder)) != holder->image) {
      throw Failure(Errc::conflict, "it has changed");
    }
    const Path draft = folder / pack_draft_file;
    std::filesystem::remove(draft);
    Result<Done> replaced = attempt([&] {
      if (!has_copy || !link_if_present(path_through(*has_copy) / pack_name(id), draft)) {
        pack.copy_to(File(draft, O_WRONLY | O_CREAT | O_EXCL), kept);
      }
      rename(draft, folder / pack_name(id));
      return Done{};
    });
    std::filesystem::remove(draft);
    replaced.value();
    flock(lock.descriptor(), LOCK_UN);
    has_copy = std::move(lock);
  }
  return dead * page_bytes;
}

std::uint64_t compact_pack(PackId id, const HeldPack& pack) {
  std::map<ino_t, std::vector<const Holder*>> by_file;
  for (const Holder* holder : pack.holders) {
    by_file[inode_of(holder->folder / pack_name(id))].push_back(holder);
  }
  std::uint64_t dropped = 0;
  for (const auto& [inode, holders] : by_file) dropped += compact_pack(id, *pack.needed, holders);
  return dropped;
}

std::set<std::uint64_t> images_of(const HeldPack& pack) {
  std::set<std::uint64_t> images;
  for (const Holder* holder : pack.holders) images.insert(holder->image);
  return images;
}

}  // namespace

std::uint64_t Collector::collect(const std::vector<Path>& parents) {
  std::deque<Holder> holders;
  HeldPacks packs;
  for (const Path& parent : parents) {
    for (const std::string& name : list_folder(parent)) {
      // A folder that cannot be read is skipped, and keeps its own links to the old packs.
      std::ignore =
          attempt([&] { return note_packs(holders.emplace_back(parent / name), packs), Done{}; });
    }
  }

  // Pages become unused only when an image that used their pack goes, so other packs are skipped.
  std::erase_if(needed_by_, [&](const auto& known) { return !packs.contains(known.first); });
  for (auto& [id, pack] : packs) {
    const std::set<std::uint64_t> images = images_of(pack);
    const auto known = needed_by_.find(id);
    if (known != needed_by_.end() && std::ranges::includes(images, known->second)) continue;
    pack.needed = std::make_unique<std::bitset<pack_pages_max>>();
  }
  mark_all(packs);

  std::uint64_t dropped = 0;
  for (const auto& [id, pack] : packs) {
    if (!pack.needed || !pack.is_known) continue;
    Result<std::uint64_t> compacted = attempt([&] { return compact_pack(id, pack); });
    if (const Error* error = compacted.error()) {
      spdlog::debug("{} stays as it is: {}", pack_name(id), error->message);
      continue;
    }
    dropped += compacted.value();
    needed_by_[id] = images_of(pack);
  }
  return dropped;
}

}  // namespace airlock::storage
