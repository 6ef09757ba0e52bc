// Archives that the host reads: images, layers, build contexts, and what `airlock cp` downloads.

#include <cassert>
#include <set>

#include "base/crypto.hpp"
#include "guest/files/tar.hpp"
#include "images/build/copied_files.hpp"
#include "images/oci/image_pull.hpp"
#include "images/oci/layer_tar.hpp"
#include "images/oci/tar.hpp"
#include "tests/fuzz/fuzzer.hpp"

namespace airlock::fuzzing {
namespace {

constexpr char layer_mark = '\x1e';
constexpr std::int64_t unpacked_bytes_max = 1024 * 1024;

/// Returns them. Each is clean, and so is each hard link's target.
std::vector<std::string> require_clean_names(const Path& archive) {
  std::vector<std::string> names;
  TarReader reader(archive);
  while (archive_entry* entry = reader.next()) {
    std::string name = archive_entry_pathname(entry);
    if (name.ends_with('/')) name.pop_back();
    for (const char* path : {name.c_str(), archive_entry_hardlink(entry)}) {
      if (path == nullptr) continue;
      Result<std::string> clean = attempt([&] { return clean_tar_name(path); });
      assert(clean.error() == nullptr && clean.value() == path);
    }
    names.push_back(std::move(name));
  }
  return names;
}

void as_layers(const std::string& input) {
  std::string_view rest = input;
  put_file("/lower", tar_from(take_piece(rest, layer_mark)));
  put_file("/upper", tar_from(rest));
  write_layer_tar({"/lower", "/upper"}, LayerDialect::oci, {}, unpacked_bytes_max, "/merged");
  const std::vector<std::string> names = require_clean_names("/merged");
  assert(std::set(names.begin(), names.end()).size() == names.size());
  write_layer_tar({"/merged"}, LayerDialect::overlay, {}, unpacked_bytes_max, "/again");
  assert(require_clean_names("/again").size() == names.size());
}

void as_build_context(const std::string& input) {
  std::string_view rest = input;
  const std::string pattern = take_piece(rest);
  put_file("/context", tar_from(rest));
  select_files("/context", {pattern}, true, "/selected");
  require_clean_names("/selected");
}

void as_archive_in_context(const std::string& input) {
  const std::string inner = tar_from(input);
  const TarEntry entry = new_tar_entry(AE_IFREG, 0644);
  archive_entry_set_size(entry.get(), std::ssize(inner));
  TarWriter context("/context");
  context.begin(entry, "inner.tar");
  context.write(inner);
  context.finish();
  select_files("/context", {"*.tar"}, true, "/selected");
  require_clean_names("/selected");
}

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

Task<void> pull_layout() {
  const Executor here = co_await asio::this_coro::executor;
  SystemClock clock(here);
  const PulledImage image = co_await pull_from_archive({here, here, here, clock}, "/tar", "/pull");
  for (const Path& layer : image.layers) {
    assert(layer.lexically_normal().parent_path() == "/pull/layout/blobs/sha256");
  }
}

/// Three documents, in which `$` stands for the digest of the one before, and then more entries.
void as_image_layout(const std::string& input) {
  std::string_view rest = input;
  // With this entry first, the archive never goes to skopeo.
  std::string entries = tar_entry("0", "oci-layout");
  std::string digest;
  for (const bool is_index : {false, false, true}) {
    std::string document;
    for (const char letter : take_piece(rest)) {
      document += letter == '$' ? digest : std::string(1, letter);
    }
    digest = to_hex(sha256(document));
    entries += tar_entry("0", is_index ? "index.json" : "blobs/sha256/" + digest, document);
  }
  put_file("/tar", tar_from(entries.append(rest)));
  run_task(pull_layout());
}

}  // namespace

std::vector<Parser> parsers() {
  const std::string tree = tar_entry("5", "top/") + tar_entry("0", "./top/d/f", "text") +
                           tar_entry("2", "top/s", "", "/outside") +
                           tar_entry("1", "top/h", "", "top/d/f") + tar_entry("6", "top/fifo");
  const std::string extended = tar_entry("x", "pax", "14 path=top/p\n25 SCHILY.xattr.user.a=b\n") +
                               tar_entry("0", "p", "x") + tar_entry("L", "long", "top/long") +
                               tar_entry("5", "l");
  const std::string deletions =
      tar_entry("0", "top/.wh.s") + tar_entry("0", "top/d/.wh..wh..opq") + tar_entry("3", "top/h");
  const std::string layout = join_pieces(
      {R"({"os":"linux","config":{"Env":["A=b"],"User":"ann","WorkingDir":"w"}})",
       R"({"config":{"digest":"sha256:$"},"layers":[{"digest":"sha256:$"}]})",
       R"({"manifests":[{"digest":"sha256:$","platform":{"os":"linux","architecture":"amd64"}}]})"});
  return {{"layers", as_layers, {tree + layer_mark + deletions, extended}},
          {"build context",
           as_build_context,
           {join_pieces({"t?p"}) + tree, join_pieces({"top/*"}) + extended}},
          {"archive in a context", as_archive_in_context, {tree, extended}},
          {"download", as_download, {tree, extended}},
          {"image layout", as_image_layout, {layout + tar_entry("0", "blobs/x")}}};
}

}  // namespace airlock::fuzzing
