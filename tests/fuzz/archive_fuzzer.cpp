// The one kind of archive that the host reads: what `airlock cp` downloads.

#include <cassert>

#include "guest/files/tar.hpp"
#include "tests/fuzz/fuzzer.hpp"

namespace airlock::fuzzing {
namespace {

void as_download(const std::string& input) {
  put_file("/outside", "untouched");
  create_directory(Path("/target"));
  const std::string tar = tar_from(input);
  std::string_view unread = tar;
  const files::UnpackRules rules{"top", "new", [](const std::string& /*left_out*/) {}};
  const Result<Done> outcome = attempt([&] {
    files::unpack([&] { return std::exchange(unread, {}); }, "/target", rules);
    return Done{};
  });
  assert(list_folder("/").size() == 2 && read_file("/outside") == "untouched");
  assert(hard_link_count(Path("/outside")) == 1);
  assert(status(Path("/outside")).permissions() == std::filesystem::perms(0600));
  for (const std::string& name : list_folder("/target")) assert(name == "new");
  if (outcome.error() != nullptr) throw Failure(*outcome.error());
}

}  // namespace

std::vector<Parser> parsers() {
  const std::string tree = tar_entry("5", "top/") + tar_entry("0", "./top/d/f", "text") +
                           tar_entry("2", "top/s", "", "/outside") +
                           tar_entry("1", "top/h", "", "top/d/f") + tar_entry("6", "top/fifo");
  const std::string extended = tar_entry("x", "pax", "14 path=top/p\n25 SCHILY.xattr.user.a=b\n") +
                               tar_entry("0", "p", "x") + tar_entry("L", "long", "top/long") +
                               tar_entry("5", "l");
  return {{"download", as_download, {tree, extended}}};
}

}  // namespace airlock::fuzzing
