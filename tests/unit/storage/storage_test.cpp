#include <sys/stat.h>

#include "tests/support/catch.hpp"

#include "base/crypto.hpp"
#include "events/log/data_directory.hpp"
#include "events/log/read_cache.hpp"
#include "events/log/secret_store.hpp"
#include "tests/support/helpers.hpp"

namespace airlock::testing {
namespace {

TEST_CASE("a data directory has one server at a time, and keeps its key") {
  const TemporaryFolder folder;
  const DataDirectory data(folder.path / "new" / "data");
  CHECK_FALSE(data.is_claimed());
  std::optional<File> claim = data.claim();
  const std::string key = data.read_key();
  CHECK(data.is_claimed());
  CHECK_THROWS_WITH(data.claim(), ContainsSubstring("already"));
  CHECK(status(data.root() / "key").permissions() == std::filesystem::perms(0600));
  claim.reset();
  CHECK_FALSE(data.is_claimed());
  claim = data.claim();
  CHECK(data.read_key() == key);
}

TEST_CASE("a directory of a newer Airlock, or of somebody else, is refused and left alone") {
  const TemporaryFolder folder;
  SECTION("newer") {
    replace_file(folder.path / "airlock.json", R"({"version": 2})");
    CHECK_THROWS_WITH(DataDirectory(folder.path).claim(), ContainsSubstring("use a newer Airlock"));
  }
  SECTION("foreign") {
    make_folder(folder.path / "images");
    CHECK_THROWS_WITH(DataDirectory(folder.path).claim(), ContainsSubstring("not an Airlock data"));
  }
  CHECK_FALSE(exists(folder.path / "key"));
}

TEST_CASE("secrets are erased by owner and by sandbox") {
  const TemporaryFolder folder;
  const SecretStore secrets(folder.path);
  const Environment values{{"A", "line\nbreak é"}};
  secrets.put("sbx_1", "sbx_1", values);
  secrets.put("sbx_1", "proc_1", values);
  secrets.erase("sbx_1", "proc_1");
  CHECK(secrets.get("sbx_1", "sbx_1") == values);
  CHECK_THROWS(secrets.get("sbx_1", "proc_1"));
  secrets.erase_all_of("sbx_1");
  CHECK(list_folder(folder.path).empty());
}

TEST_CASE("a sparse copy has the same bytes, and no blocks for holes") {
  const TemporaryFolder folder;
  Dice dice(1);
  const File source(folder.path / "source", O_WRONLY | O_CREAT);
  source.write_at(5000, dice.bytes(5000) + std::string(9000, 0) + "x");
  source.write_at(30'000'000, dice.bytes(1'100'000));
  source.resize(40'000'001);
  copy_sparse_file(folder.path / "source", folder.path / "copy");
  CHECK(to_hex(sha256_of_file(folder.path / "copy")) ==
        to_hex(sha256_of_file(folder.path / "source")));
  struct stat copy{};
  REQUIRE(stat((folder.path / "copy").c_str(), &copy) == 0);
  CHECK(copy.st_blocks * 512 < 8'000'000);
}

TEST_CASE("the read cache never answers with what a write has replaced") {
  using Value = ReadCache::Value;
  ReadCache cache;
  const auto answers = [](const Value& value) {
    return [value] { return std::make_optional(value); };
  };
  const auto cached = [&] { return cache.get("key", [] { return std::optional<Value>(); }); };

  cache.get("key", [&] {
    cache.note_write({{"key", "newer"}}, true);
    return std::make_optional<Value>("older");
  });
  CHECK(!cached());

  cache.get("key", answers(std::nullopt));
  REQUIRE(cached());
  CHECK(!*cached());
  cache.note_write({{"key", "stored"}}, true);
  CHECK(cached().value() == "stored");
  cache.note_write({{"key", "perhaps"}}, false);
  CHECK(!cached());

  cache.get("key", answers("short"));
  cache.note_write({{"key", std::string(100'000, 'x')}}, true);
  CHECK(!cached());
}

}  // namespace
}  // namespace airlock::testing
