#include "vmm-adapter/whole_image.hpp"

#include "tests/support/catch.hpp"

#include "tests/support/helpers.hpp"

namespace airlock::testing {
namespace {

/// Of a memory of two pages, whose changed runs have these offsets and lengths, and a page each.
std::string refusal_of_runs(const std::vector<std::array<std::uint64_t, 2>>& runs) {
  const TemporaryFolder folder;
  std::string changes;
  for (const auto& run : runs) {
    changes.append(storage::bytes_of<std::uint64_t>(run)).append(storage::page_bytes, 'c');
  }
  Json record{{"flat", true}, {"has_changes", true}};
  const std::map<std::string, std::string> files{
      {"state", "s"}, {"memory", std::string(2 * storage::page_bytes, 'm')}, {"changes", changes}};
  for (const auto& [name, content] : files) {
    replace_file(folder.path / name, content);
    record[name + "_checksum"] = checksum_of_sparse_file(folder.path / name);
  }
  replace_file(folder.path / "image.json", to_text(record));
  return refusal_of([&] { return import_whole_image(folder.path); });
}

TEST_CASE("an old image's changed runs must be whole pages of its memory, in order") {
  CHECK(refusal_of_runs({{0, 4096}, {4096, 4096}}) == "none");
  CHECK(refusal_of_runs({{4096, 4096}, {0, 4096}}) == "failed_precondition");
  const std::vector<std::array<std::uint64_t, 2>> bad_runs{
      {0, UINT64_MAX - 4095}, {8192, 4096}, {1, 4096}, {0, 8192}};
  for (const auto& run : bad_runs) CHECK(refusal_of_runs({run}) == "failed_precondition");
}

}  // namespace
}  // namespace airlock::testing
