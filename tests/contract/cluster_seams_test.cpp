// What a cluster assumes of etcd and S3, and the FolderStore on top of them.

#include <sys/stat.h>

#include "tests/support/catch.hpp"

#include "base/concurrency.hpp"
#include "base/crypto.hpp"
#include "base/threads.hpp"
#include "cluster/blobs/blob_folder_store.hpp"
#include "cluster/clients/etcd_coordinator.hpp"
#include "cluster/clients/s3_store.hpp"
#include "tests/support/helpers.hpp"

namespace airlock::cluster {
namespace {

using namespace std::chrono_literals;

std::string required_variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr) throw std::runtime_error("run this through scripts/test-cluster");
  return value;
}

struct RealServices {
  ~RealServices() { threads.shut_down(); }

  template <class T>
  T run(Task<T> task) {
    std::optional<T> value;
    const auto keep = [&]() -> Task<void> { value.emplace(co_await std::move(task)); };
    threads.run(keep());
    return std::move(*value);
  }
  void run(Task<void> task) { threads.run(std::move(task)); }

  StoredFolder put(BlobFolderStore& on, const std::string& holder, const Path& from) {
    const auto is_unchanged = []() -> Task<bool> { co_return true; };
    return run(on.put(holder_named(holder), from, ImageLayout::as_stored, is_unchanged)).value();
  }
  [[nodiscard]] FolderStore::Holder holder_named(const std::string& name) const {
    return {own + name, {own + "fenced"}};
  }

  std::string own = to_hex(random_bytes(4)) + '/';
  testing::TemporaryFolder folder;
  Threads threads;
  EtcdCoordinator etcd{threads.runtime(), {{required_variable("AIRLOCK_TEST_ETCD")}}};
  S3Settings bucket{.endpoint = required_variable("AIRLOCK_TEST_S3"),
                    .bucket = "airlock",
                    .prefix = own,
                    .region = "us-east-1",
                    .key_source = find_aws_key_source("us-east-1")};
  S3Store s3{threads.runtime(), bucket};
  BlobFolderStore folder_store{threads.runtime(), etcd, s3, folder.path / "here", random_bytes};
  BlobFolderStore far_folder_store{threads.runtime(), etcd, s3, folder.path / "there",
                                   random_bytes};

  void compact_etcd(Revision revision) {
    CurlClient client(threads.runtime().io, {});
    run(client.send({.method = "POST",
                     .url = required_variable("AIRLOCK_TEST_ETCD") + "/v3/kv/compaction",
                     .body = to_text({{"revision", revision}})}));
  }
};

TEST_CASE_METHOD(RealServices,
                 "a step changes keys only if its guards hold, and reads either way") {
  const std::string bytes("\0\xff\"", 3);
  const Step create{
      {{own + "a"}, {own, 0, true}}, {{own + "a", bytes}, {own + "b", ""}}, {{own, true}}};
  const Outcome first = run(etcd.take(create));
  const Outcome second = run(etcd.take(create));
  CHECK(first.held);
  CHECK(!second.held);
  for (const Outcome& outcome : {first, second}) {
    REQUIRE(outcome.found.at(0).size() == 2);
    CHECK(outcome.found[0][0].value == bytes);
    CHECK(outcome.found[0][1].revision == first.revision);
  }
  CHECK(run(etcd.take({.guards = {{own, first.revision, true}}})).held);
  CHECK(!run(etcd.take({.guards = {{own, 0, true}}})).held);
  const Revision later = run(etcd.take({.changes = {{own + "c", ""}}})).revision;
  CHECK(run(etcd.take({.guards = {{own, later, true, true}}})).held);
  CHECK(!run(etcd.take({.guards = {{own, later - 1, true, true}}})).held);
  CHECK(run(etcd.take({.reads = {{own, true, own + "a", 1}}})).found[0].at(0).key == own + "b");
}

TEST_CASE_METHOD(RealServices, "a watch misses nothing, and a key goes with its lease") {
  const LeaseId lease = run(etcd.grant_lease(2s));
  CHECK(run(etcd.renew_lease(lease)));
  const Revision made = run(etcd.take({.changes = {{own + "a", "1", lease}}})).revision;
  std::vector<Entry> seen;
  while (seen.size() < 2) {
    const Revision after = seen.empty() ? made - 1 : seen.back().revision;
    std::ranges::copy(run(etcd.next_changes(own, after)), std::back_inserter(seen));
  }
  CHECK((seen[0].value == "1" && !seen[0].is_removed && seen[1].is_removed));
  CHECK(!run(etcd.renew_lease(lease)));
  CHECK_THROWS_WITH(run(etcd.take({.changes = {{own + "a", "1", lease}}})),
                    ContainsSubstring("has ended"));
  CHECK(!run(threads.runtime().clock.finishes_within(
      50ms, discard(etcd.next_changes(own, seen[1].revision)))));

  compact_etcd(seen[1].revision);
  CHECK_THROWS_WITH(run(etcd.next_changes(own, made - 1)), ContainsSubstring("no longer keeps"));
}

TEST_CASE_METHOD(RealServices, "a quiet watch outlasts a compaction of where it began") {
  const std::string quiet = own + "quiet/";
  const Revision began = run(etcd.take({})).revision;
  CHECK(run(etcd.next_changes(quiet, began)).empty());
  run(etcd.take({.changes = {{own + "other", "1"}}}));
  compact_etcd(run(etcd.take({.changes = {{own + "other", "2"}}})).revision);
  run(etcd.take({.changes = {{quiet + "a", "1"}}}));
  CHECK(run(etcd.next_changes(quiet, began)).at(0).key == quiet + "a");
}

TEST_CASE_METHOD(RealServices, "objects are signed, and listed over several pages") {
  std::vector<std::string> names{"many/a b+c&d=%é<"};
  for (int number = 0; number < 1100; ++number) names.push_back("many/" + std::to_string(number));
  run(for_each_concurrently(names.size(), 4,
                            [&](std::size_t index) { return s3.put(names[index], ""); }));
  CHECK(run(s3.get(names[0])) == "");
  std::ranges::sort(names);
  CHECK(run(s3.list("many/")) == names);

  run(s3.remove(names[0]));
  run(s3.remove(names[0]));
  CHECK(!run(s3.get(names[0])));
  CHECK(run(s3.list("none/")).empty());

  S3Settings wrong = bucket;
  std::get<AwsKey>(wrong.key_source).secret += 'x';
  CHECK_THROWS_WITH(run(S3Store(threads.runtime(), wrong).get(names[1])),
                    ContainsSubstring("SignatureDoesNotMatch"));
  wrong = bucket;
  wrong.bucket = "absent";
  CHECK_THROWS_WITH(run(S3Store(threads.runtime(), wrong).get(names[1])),
                    ContainsSubstring("NoSuchBucket"));
}

Path make_machine_folder(const Path& path) {
  make_folder(path);
  const File disk(path / "disk.ext4", O_WRONLY | O_CREAT);
  disk.write_at(5, random_bytes(9 << 20));
  disk.write_at(std::uint64_t{20} << 30, "the end");
  replace_file(path / "layer-0.img", random_bytes(2 << 20));
  replace_file(path / "vmm.log", "left out");
  return path;
}

TEST_CASE_METHOD(RealServices, "a folder comes back sparse, and shares its read-only files") {
  const Path source = make_machine_folder(folder.path / "source");
  const StoredFolder stored = put(folder_store, "a", source);
  for (const char* copy : {"one", "two"}) run(far_folder_store.get(stored, folder.path / copy));

  const Path one = folder.path / "one";
  CHECK(list_folder(one) == std::vector<std::string>{"disk.ext4", "layer-0.img"});
  for (const std::string& name : list_folder(one)) {
    CHECK(checksum_of_sparse_file(one / name) == checksum_of_sparse_file(source / name));
    CHECK(equivalent(one / name, folder.path / "two" / name) == (name != "disk.ext4"));
  }
  struct stat status{};
  REQUIRE(stat((one / "disk.ext4").c_str(), &status) == 0);
  CHECK(status.st_blocks * 512 < 10 << 20);
  CHECK(hard_link_count(source / "disk.ext4") == 1);
}

TEST_CASE_METHOD(RealServices, "files are stored once, mended by a holder, and go with the last") {
  const Path source = make_machine_folder(folder.path / "source");
  const StoredFolder stored = put(folder_store, "a", source);
  const std::vector<std::string> objects = run(s3.list(""));
  run(s3.remove(stored[0].object + "/1"));
  CHECK_THROWS_WITH(run(far_folder_store.get(stored, folder.path / "copy")),
                    ContainsSubstring("is missing"));
  CHECK(!exists(folder.path / "copy"));
  put(far_folder_store, "a/b", source);
  run(folder_store.keep_only(holder_named("a"), {}));
  CHECK(run(s3.list("")) == objects);

  FolderStore::Holder deposed = holder_named("a/b");
  deposed.guard.revision = 1;
  CHECK_THROWS_WITH(run(folder_store.keep_only(deposed, {})),
                    ContainsSubstring("no longer this node's"));
  run(folder_store.keep_only(holder_named("a/b"), {stored[0]}));
  run(far_folder_store.get({stored[0]}, folder.path / "copy"));
  run(folder_store.keep_only(holder_named("a/b"), {}));
  CHECK(run(s3.list("")).empty());
  CHECK(run(etcd.get("files/stored/" + stored[0].sha256)) == std::nullopt);
}

}  // namespace
}  // namespace airlock::cluster
