#pragma once

#include "base/json.hpp"
#include "events/ids.hpp"

namespace airlock {

/// A tenant's shared filesystem. It is the disk of a sandbox, its *keeper*, which serves it by NFS.
struct Volume {
  std::string id;
  std::string name;
  int size_mib = 0;
  int port = 0;  ///< Where guests find it on their gateway. No two of a tenant have the same.
  Instant created_at;
  std::string key;  ///< A keyed hash of the idempotency key that made it, if any.
};
BOOST_DESCRIBE_STRUCT(Volume, (), (id, name, size_mib, port, created_at, key))

struct VolumeMount {
  std::string volume;  ///< Its id. In a request, it may be its name.
  std::string path;
  bool is_read_only = false;
  std::string name;
  int port = 0;
};
BOOST_DESCRIBE_STRUCT(VolumeMount, (), (volume, path, is_read_only, name, port))

/// A volume and its keeper have the same UUID.
inline std::string keeper_of(std::string_view volume) {
  return std::string(id_prefix::sandbox).append(volume.substr(id_prefix::volume.size()));
}

}  // namespace airlock
