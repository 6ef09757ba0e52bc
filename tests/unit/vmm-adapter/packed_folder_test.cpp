#include "tests/support/catch.hpp"

#include <random>
#include "base/crypto.hpp"
#include "storage/image_writer.hpp"
#include "tests/support/helpers.hpp"
#include "vmm-adapter/machine_folder.hpp"
#include "vmm-adapter/memory_image.hpp"
#include "vmm-adapter/packed_folder.hpp"

namespace airlock {
namespace {

struct TravellingDisk {
  static constexpr std::uint64_t pages = 3 * storage::leaf_pages;

  TravellingDisk() {
    make_folder(live);
    replace_file(live / machine_file::state, "devices");
    File(live / machine_file::disk, O_RDWR | O_CREAT).resize(pages * storage::page_bytes);
  }

  /// Some become zeroes.
  storage::PageRanges write_some() {
    const File disk(live / machine_file::disk, O_RDWR);
    storage::PageRanges written;
    for (std::uint64_t page = dice() % 8; page < pages; page += 1 + dice() % 8) {
      append(written, {page, 1});
      if (dice() % 3 == 0) {
        storage::zero_pages(disk, {page, 1});
      } else {
        disk.write_at(page * storage::page_bytes, std::to_string(dice()));
      }
    }
    return written;
  }

  void store(const storage::PageRanges& written) {
    storage::update_folder(live, record, [&](storage::ImageWriter& writer) {
      writer.store(record.disk, {File(live / machine_file::disk, O_RDONLY), written});
      writer.finish();
      storage::write_image(live, record);
    });
  }

  Path packed_with(const storage::PageRanges& unstored) {
    record.disk_report.written = unstored;
    storage::write_image(live, record);
    Path copy = folder.path / std::to_string(++copies);
    make_folder(copy);
    link_stored_files(live, copy);
    share_file(live / machine_file::disk, copy / machine_file::disk);
    pack_folder(copy);
    return copy;
  }

  testing::TemporaryFolder folder;
  Path live = folder.path / "live";
  storage::ImageRecord record;
  std::mt19937_64 dice{Catch::rngSeed()};
  int copies = 0;
};

TEST_CASE_METHOD(TravellingDisk,
                 "a packed folder unpacks to the same disk, also over an earlier one") {
  store(write_some());
  Path earlier = folder.path / "none";
  for (int round = 0; round < 4; ++round) {
    const storage::PageRanges unstored = write_some();
    const Path arrived = packed_with(unstored);
    CHECK(!exists(arrived / machine_file::disk));
    unpack_folder(arrived, earlier);
    CHECK((read_file(arrived / machine_file::disk) == read_file(live / machine_file::disk)));
    CHECK(!exists(arrived / machine_file::disk_changes));
    CHECK(!exists(earlier / machine_file::disk));
    earlier = arrived;
    if (round % 2 == 0) store(storage::union_of(unstored, write_some()));
    if (round % 2 != 0) store(unstored);
  }
}

TEST_CASE_METHOD(TravellingDisk, "unpacking leaves an image of whole files its memory") {
  replace_file(live / storage::image_file, R"({"version":2})");
  replace_file(live / machine_file::memory, "the only copy");
  unpack_folder(live, folder.path / "none");
  CHECK(read_file(live / machine_file::memory) == "the only copy");
}

}  // namespace
}  // namespace airlock
