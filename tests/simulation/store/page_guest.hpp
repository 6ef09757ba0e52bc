#pragma once

#include <set>

#include "vmm-adapter/driver.hpp"

/// A VMM and a guest that are nothing but pages, for the real store to keep.
namespace airlock::simulation {

inline constexpr MachineSize page_guest_size{.vcpu = 1, .memory_mib = 6, .disk_mib = 8};
inline constexpr std::uint64_t guest_memory_pages = 256 * page_guest_size.memory_mib;
inline constexpr std::uint64_t guest_disk_pages = 256 * page_guest_size.disk_mib;

/// For each page, a number that stands for its bytes. 0 is zeroes.
using PageContents = std::vector<std::uint64_t>;

/// A page that no number stands for reads as one that none is equal to.
PageContents contents_of(const File& flat);

/// What a guest's agent knows of its disk. It is part of the VMM's state.
struct WriteTracking {
  std::string epoch;
  std::string earlier_epoch;
  std::set<std::uint64_t> written;
  std::set<std::uint64_t> written_earlier;
};

class PageGuest final : public VmmProcess, public std::enable_shared_from_this<PageGuest> {
 public:
  explicit PageGuest(const Path& folder);

  Task<void> resume() override { co_return; }
  Task<void> pause() override { co_return; }
  Task<std::shared_ptr<Guest>> connect(Identity identity) override;
  Task<Reason> death() override;
  Task<MachineDump> dump(const storage::PageTable& stored, bool is_last) override;

  void write_memory(std::uint64_t page, std::uint64_t content);
  void write_disk(std::uint64_t page, std::uint64_t content, bool is_reported = true);
  Json report_writes(const protocol::DiskWrites& request);

  /// Whether the file that it was restored from has stayed as it was.
  [[nodiscard]] bool has_its_flat_memory() const;

  PageContents memory = PageContents(guest_memory_pages);
  WriteTracking tracking;

 private:
  friend class PageDriver;

  Path folder_;
  File disk_;
  std::optional<File> mapped_;
  PageContents mapped_contents_;
  std::set<std::uint64_t> dirty_;
};

class PageDriver final : public Driver {
 public:
  PageDriver(bool overlays, std::shared_ptr<PageGuest>& started)
      : overlays_(overlays), started_(started) {}

  [[nodiscard]] const Platform& platform() const override { return platform_; }
  Task<std::shared_ptr<VmmProcess>> boot(Path folder, BootPurpose purpose) override;
  void require_compatible(const Path& /*folder*/) const override {}
  [[nodiscard]] bool overlays_memory() const override { return overlays_; }
  Task<std::shared_ptr<VmmProcess>> restore(Path folder, const storage::PageTable& memory,
                                            storage::PageRanges overlay) override;

 private:
  Platform platform_{.vmm = "pages"};
  bool overlays_;
  std::shared_ptr<PageGuest>& started_;
};

}  // namespace airlock::simulation
