#include "images/oci/layer_tar.hpp"

#include "images/oci/tar.hpp"

namespace airlock {
namespace {

constexpr std::string_view whiteout_prefix = ".wh.";
constexpr std::string_view opaque_marker = ".wh..wh..opq";
constexpr const char* opaque_attribute = "trusted.overlay.opaque";

// A name costs its length and this much, which bounds the memory that a layer's index takes.
constexpr std::int64_t name_overhead_bytes = 200;
constexpr std::int64_t index_bytes_max = 512 * 1024 * 1024;

enum class Kind { folder, whiteout, other };

struct Node {
  Kind kind = Kind::folder;
  bool opaque = false;
  std::size_t ordinal = 0;  ///< The entry with the content, counted across all sources.
  std::shared_ptr<archive_entry> listed;  ///< A folder's own entry; null if it is only implied.
};

using Tree = std::map<std::string, Node>;

std::string parent_of(const std::string& name) { return Path(name).parent_path(); }

template <class Map>
void erase_below(Map& map, const std::string& name) {
  map.erase(map.lower_bound(name + '/'), map.lower_bound(name + static_cast<char>('/' + 1)));
}

bool has_opaque_attribute(archive_entry* entry) {
  const char* name = nullptr;
  const void* value = nullptr;
  std::size_t size = 0;
  archive_entry_xattr_reset(entry);
  while (archive_entry_xattr_next(entry, &name, &value, &size) == ARCHIVE_OK) {
    if (std::string_view(name) == opaque_attribute) return true;
  }
  return false;
}

/// Merges the sources' headers into one tree, applying whiteouts. It reads no file content.
class MergedTree {
 public:
  MergedTree(LayerDialect dialect, std::int64_t bytes_max) : dialect_(dialect), room_(bytes_max) {}

  void add_source(const Path& source) {
    TarReader reader(source);
    while (archive_entry* entry = reader.next()) {
      add_entry(entry);
      ++ordinal_;
    }
    // A deletion concerns only the layers below, wherever in the archive it stands.
    for (const std::string& name : std::exchange(deleted_, {})) {
      const auto parent = layer_.find(parent_of(name));
      if (name.find('/') != std::string::npos &&
          (parent == layer_.end() || parent->second.kind != Kind::folder)) {
        continue;
      }
      layer_.try_emplace(name, Node{Kind::whiteout}).first->second.opaque = true;
    }
    for (auto& [name, node] : std::exchange(layer_, {})) cover(name, std::move(node));
  }

  Tree merged;
  bool hides_all_below = false;

 private:
  void add_entry(archive_entry* entry) {
    const std::string name = clean_tar_name(archive_entry_pathname(entry));
    if (archive_entry_size(entry) > room_) {
      throw Failure(Errc::invalid_request,
                    "a layer unpacks to more than the limit of 32 GiB, or than the disk has room "
                    "for");
    }
    room_ -= archive_entry_size(entry);
    count_name(name);
    if (name.empty()) return;
    const std::string parent = parent_of(name);
    const std::string leaf = Path(name).filename();
    imply_folder(parent);

    const unsigned type = archive_entry_filetype(entry);
    // In the overlay dialect a `.wh.` name is a plain folder, implied by files below it.
    const bool is_marker = dialect_ == LayerDialect::oci && leaf.starts_with(whiteout_prefix);
    if (is_marker && leaf == opaque_marker) {
      (parent.empty() ? hides_all_below : layer_.at(parent).opaque) = true;
    } else if (is_marker) {
      const std::string hidden = leaf.substr(whiteout_prefix.size());
      if (hidden.empty() || hidden == "." || hidden == "..") {
        throw Failure(Errc::invalid_request, "the whiteout '" + name + "' names no file");
      }
      deleted_.insert(Path(parent) / hidden);
    } else if (const char* target = archive_entry_hardlink(entry)) {
      const auto found = layer_.find(clean_tar_name(target));
      if (found == layer_.end() || found->second.kind == Kind::folder) {
        throw Failure(Errc::invalid_request,
                      "the hard link '" + name + "' leads to no file of its own layer");
      }
      replace(name, found->second);
    } else if (type == AE_IFDIR) {
      Node& node = layer_[name];
      if (node.kind != Kind::folder) node = {};
      node.listed = copy_tar_entry(entry);
      node.opaque |= dialect_ == LayerDialect::overlay && has_opaque_attribute(entry);
    } else {
      const bool whiteout = type == AE_IFCHR && archive_entry_rdev(entry) == 0;
      replace(name, {.kind = whiteout ? Kind::whiteout : Kind::other, .ordinal = ordinal_});
    }
  }

  void count_name(const std::string& name) {
    index_bytes_ += std::ssize(name) + name_overhead_bytes;
    if (index_bytes_ > index_bytes_max) {
      throw Failure(Errc::invalid_request, "a layer has too many files");
    }
  }

  void imply_folder(std::string name) {
    for (; !name.empty(); name = parent_of(name)) {
      const auto [place, added] = layer_.try_emplace(name);
      if (place->second.kind != Kind::folder) {
        throw Failure(Errc::invalid_request,
                      "a layer has files below '" + name + "', which is not a folder in it");
      }
      if (!added) return;
      count_name(name);
    }
  }

  void replace(const std::string& name, Node node) {
    erase_below(layer_, name);
    layer_[name] = std::move(node);
  }

  void cover(const std::string& name, Node node) {
    if (const auto lower = merged.find(name); lower != merged.end()) {
      if (node.kind != Kind::folder || node.opaque) erase_below(merged, name);
      node.opaque |= lower->second.opaque || lower->second.kind != Kind::folder;
    }
    merged[name] = std::move(node);
  }

  LayerDialect dialect_;
  std::int64_t room_;
  std::int64_t index_bytes_ = 0;
  std::size_t ordinal_ = 0;
  Tree layer_;
  std::set<std::string> deleted_;
};

TarEntry folder_entry(const std::string& name, const Node& node, FolderOverrides& folders) {
  if (node.opaque) erase_below(folders, name);
  if (!node.listed) {
    const FolderAccess access = folders.contains(name) ? folders.at(name) : FolderAccess{};
    TarEntry entry = new_tar_entry(AE_IFDIR, access.mode);
    archive_entry_set_uid(entry.get(), access.user);
    archive_entry_set_gid(entry.get(), access.group);
    return entry;
  }
  archive_entry* listed = node.listed.get();
  folders[name] = {archive_entry_perm(listed), archive_entry_uid(listed),
                   archive_entry_gid(listed)};
  if (folders[name] == FolderAccess{}) folders.erase(name);
  return copy_tar_entry(listed);
}

void write_folders_and_whiteouts(const Tree& tree, FolderOverrides& folders, TarWriter& writer) {
  std::set<std::string> with_whiteouts;
  for (const auto& [name, node] : tree) {
    if (node.kind == Kind::whiteout) with_whiteouts.insert(parent_of(name));
  }
  for (const auto& [name, node] : tree) {
    if (node.kind != Kind::folder) {
      folders.erase(name);
      erase_below(folders, name);
      if (node.kind == Kind::whiteout) writer.begin(new_tar_entry(AE_IFCHR, 0), name);
      continue;
    }
    const TarEntry entry = folder_entry(name, node, folders);
    if (node.opaque) archive_entry_xattr_add_entry(entry.get(), opaque_attribute, "y", 1);
    // Without this mark, overlayfs lists the whiteouts of a folder that only one layer has.
    if (with_whiteouts.contains(name)) {
      archive_entry_xattr_add_entry(entry.get(), "trusted.overlay.origin", "y", 1);
    }
    writer.begin(entry, name);
  }
}

void write_files(const Tree& tree, const std::vector<Path>& sources, TarWriter& writer) {
  std::multimap<std::size_t, const std::string*> names;
  for (const auto& [name, node] : tree) {
    if (node.kind == Kind::other) names.emplace(node.ordinal, &name);
  }
  std::size_t ordinal = 0;
  for (const Path& source : sources) {
    TarReader reader(source);
    while (archive_entry* original = reader.next()) {
      auto [name, end] = names.equal_range(ordinal++);
      if (name == end) continue;
      const std::string& first = *name->second;
      writer.begin(copy_tar_entry(original), first);
      reader.read_content([&](std::string_view content) { writer.write(content); });
      while (++name != end) {
        const TarEntry link = new_tar_entry(AE_IFREG, archive_entry_perm(original));
        archive_entry_copy_hardlink(link.get(), first.c_str());
        writer.begin(link, *name->second);
      }
    }
  }
}

}  // namespace

LayerShape write_layer_tar(const std::vector<Path>& sources, LayerDialect dialect,
                           FolderOverrides below, std::int64_t bytes_max, const Path& target) {
  MergedTree tree(dialect, bytes_max);
  for (const Path& source : sources) tree.add_source(source);
  if (tree.hides_all_below) below.clear();

  TarWriter writer(target);
  write_folders_and_whiteouts(tree.merged, below, writer);
  write_files(tree.merged, sources, writer);
  writer.finish();
  return {tree.merged.empty(), tree.hides_all_below, std::move(below)};
}

}  // namespace airlock
