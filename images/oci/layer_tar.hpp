#pragma once

#include <map>

#include "base/files.hpp"
#include "base/json.hpp"

/// Turns tar archives into what overlayfs wants of a layer. Nothing is ever extracted on the host.
namespace airlock {

struct FolderAccess {
  unsigned mode = 0755;
  std::int64_t user = 0;
  std::int64_t group = 0;
  bool operator==(const FolderAccess&) const = default;
};
BOOST_DESCRIBE_STRUCT(FolderAccess, (), (mode, user, group))

/// The folders of a root whose mode or owner is not the default, for archives that only imply them.
using FolderOverrides = std::map<std::string, FolderAccess>;

enum class LayerDialect {
  oci,      ///< Marks deletions with `.wh.` names. It is not trusted.
  overlay,  ///< Marks them as overlayfs does. Unpacked from a stored layer.
};

struct LayerShape {
  bool empty = false;
  bool hides_all_below = false;
  FolderOverrides folders;
};
BOOST_DESCRIBE_STRUCT(LayerShape, (), (empty, hides_all_below, folders))

/// Writes one archive with the effect of `sources`, lowest first, in which each name is clean and
/// occurs once. It blocks, and refuses sources that hold more than `bytes_max`.
LayerShape write_layer_tar(const std::vector<Path>& sources, LayerDialect dialect,
                           FolderOverrides below, std::int64_t bytes_max, const Path& target);

}  // namespace airlock
