#include "images/oci/layer_tar.hpp"

#include <catch2/catch.hpp>

#include "images/oci/tar.hpp"
#include "tests/support/helpers.hpp"

namespace airlock::testing {
namespace {

TEST_CASE("when layers are merged, a folder that is named like a whiteout deletes nothing") {
  const TemporaryFolder folder;
  TarWriter given(folder.path / "given");
  given.begin(new_tar_entry(AE_IFREG, 0644), ".wh.a/b");
  given.finish();
  write_layer_tar({folder.path / "given"}, LayerDialect::oci, {}, 1024, folder.path / "ours");
  write_layer_tar({folder.path / "ours"}, LayerDialect::overlay, {}, 1024, folder.path / "merged");

  std::vector<std::string> names;
  TarReader merged(folder.path / "merged");
  while (archive_entry* entry = merged.next()) names.emplace_back(archive_entry_pathname(entry));
  CHECK(names == std::vector<std::string>{".wh.a/", ".wh.a/b"});
}

}  // namespace
}  // namespace airlock::testing
