#include "tests/support/catch.hpp"

#include "base/crypto.hpp"
#include "base/threads.hpp"
#include "cluster/blobs/blob_folder_store.hpp"
#include "storage/image_writer.hpp"
#include "tests/support/helpers.hpp"
#include "tests/support/memory_cluster.hpp"
#include "vmm-adapter/memory_image.hpp"

namespace airlock::cluster {
namespace {

struct TwoShelves {
  TwoShelves() {
    make_folder(live);
    replace_file(live / "state", "devices");
    record.state_checksum = checksum_of_sparse_file(live / "state");
  }
  ~TwoShelves() { threads.shut_down(); }

  /// Each step adds a page to the disk, and so a small pack.
  Path snapshot_after(int steps) {
    constexpr std::uint64_t disk_pages = 1 << 16;
    const File disk(folder.path / "flat", O_RDWR | O_CREAT);
    disk.resize(disk_pages * storage::page_bytes);
    for (int step = 0; step < steps; ++step) {
      const std::uint64_t page = pages_written++ * storage::leaf_pages;
      disk.write_at(page * storage::page_bytes, random_bytes(storage::page_bytes));
      storage::update_folder(live, record, [&](storage::ImageWriter& writer) {
        writer.store(record.disk, {File(disk.path(), O_RDONLY), {{page, 1}}});
        writer.finish();
        record.template_packs.insert(record.own_packs.begin(), record.own_packs.end());
        storage::write_image(live, record);
      });
    }
    Path snapshot = folder.path / std::to_string(pages_written);
    make_folder(snapshot);
    link_stored_files(live, snapshot);
    return snapshot;
  }

  StoredFolder put(BlobFolderStore& folder_store, const std::string& holder, const Path& from,
                   ImageLayout layout = ImageLayout::as_stored) {
    StoredFolder stored;
    const auto work = [&]() -> Task<void> {
      const auto is_unchanged = []() -> Task<bool> { co_return true; };
      stored =
          (co_await folder_store.put({holder, {"fenced"}}, from, layout, is_unchanged)).value();
    };
    threads.run(work());
    return stored;
  }

  testing::TemporaryFolder folder;
  Path live = folder.path / "live";
  storage::ImageRecord record;
  std::uint64_t pages_written = 0;
  Threads threads;
  testing::MemoryCoordinator etcd;
  testing::MemoryBucket bucket;
  BlobFolderStore here{threads.runtime(), etcd, bucket, folder.path / "here", random_bytes};
  BlobFolderStore there{threads.runtime(), etcd, bucket, folder.path / "there", random_bytes};
};

TEST_CASE_METHOD(TwoShelves, "packs that snapshots share travel once, and arrive as one file") {
  const StoredFolder first = put(here, "a", snapshot_after(70));
  REQUIRE(first.size() > 64);
  const Path source = snapshot_after(1);
  replace_file(source / "memory", "a cache");
  etcd.steps = bucket.files_put = 0;
  const StoredFolder second = put(here, "a", source);
  CHECK(bucket.files_put == 2);  // The new pack and the record.
  CHECK(etcd.steps == 5);        // Two to find all files, and three for the new ones.

  etcd.steps = bucket.files_put = 0;
  put(here, "another holder", source);
  CHECK(bucket.files_put == 0);
  CHECK(etcd.steps == 4);

  threads.run(there.get(first, folder.path / "first"));
  bucket.files_got = 0;
  threads.run(there.get(second, folder.path / "second"));
  CHECK(bucket.files_got == 3);  // With the state, which is not kept.
  CHECK(!exists(folder.path / "second/memory"));
  for (const StoredFile& file : second) {
    const Path arrived = folder.path / "second" / file.name;
    CHECK(read_file(arrived) == read_file(source / file.name));
    const Path earlier = folder.path / "first" / file.name;
    if (storage::pack_named(file.name) && exists(earlier)) CHECK(equivalent(earlier, arrived));
  }

  threads.run(here.keep_only({"a", {"fenced"}}, {}));
  CHECK(!bucket.objects.empty());
  threads.run(here.keep_only({"another holder", {"fenced"}}, {}));
  CHECK(bucket.objects.empty());
  CHECK(etcd.read("", true).empty());
}

TEST_CASE_METHOD(TwoShelves, "an upload that fails keeps the files that got through") {
  const Path source = snapshot_after(4);
  bucket.failing_file = static_cast<int>(list_folder(source).size());
  CHECK(testing::refusal_of([&] { return put(here, "a", source); }) == "service_unavailable");
  put(here, "a", source);
  CHECK(bucket.files_put == bucket.failing_file + 1);
}

TEST_CASE_METHOD(TwoShelves, "an upload that fails sends no part twice") {
  const Path source = folder.path / "large";
  make_folder(source);
  replace_file(source / "disk.ext4", std::string(10 << 20, 'x'));
  bucket.failing_file = 1;
  CHECK(testing::refusal_of([&] { return put(here, "a", source); }) == "service_unavailable");
  const std::size_t parts = bucket.objects.size();
  const StoredFolder stored = put(here, "a", source);
  CHECK(bucket.puts == std::ssize(bucket.objects));
  CHECK(bucket.objects.size() == parts + 1);
  threads.run(there.get(stored, folder.path / "copy"));
  CHECK((read_file(folder.path / "copy/disk.ext4") == read_file(source / "disk.ext4")));
}

TEST_CASE_METHOD(TwoShelves, "a listed folder is one file, which keeps the others") {
  const Path source = snapshot_after(3);
  const StoredFolder stored = put(here, "a", source, ImageLayout::listed);
  REQUIRE(stored.size() == 1);
  threads.run(there.keep_only({"a", {"fenced"}}, stored));
  threads.run(there.get(stored, folder.path / "copy"));
  CHECK(list_folder(folder.path / "copy") == list_folder(source));
  threads.run(there.keep_only({"a", {"fenced"}}, {}));
  CHECK(bucket.objects.empty());
}

TEST_CASE_METHOD(TwoShelves, "a whole image is uploaded with a flat disk and no packs") {
  const Path source = snapshot_after(2);
  const std::vector<std::string> before = list_folder(source);
  const Path arrived = folder.path / "arrived";
  threads.run(there.get(put(here, "a", source, ImageLayout::whole), arrived));
  CHECK(list_folder(arrived) == std::vector<std::string>{"disk.ext4", "image.json", "state"});
  CHECK(checksum_of_sparse_file(arrived / "disk.ext4") ==
        checksum_of_sparse_file(folder.path / "flat"));
  CHECK(list_folder(source) == before);
}

}  // namespace
}  // namespace airlock::cluster
