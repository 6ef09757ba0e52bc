#pragma once

#include <boost/asio/ip/tcp.hpp>

#include "base/async.hpp"
#include "base/json.hpp"

namespace airlock {

/// One life of a guest's memory, as a user of a volume.
struct VolumeClient {
  std::string tenant;
  std::string volume;
  bool is_read_only = false;
  std::string incarnation;
};
BOOST_DESCRIBE_STRUCT(VolumeClient, (), (tenant, volume, is_read_only, incarnation))

inline bool is_lack_of_room(const Error& error) {
  return error.code == Errc::quota_exceeded || error.code == Errc::capacity_unavailable;
}

/// How sandboxes reach volumes. For the I/O thread only.
class VolumeAccess {
 public:
  virtual ~VolumeAccess() = default;

  /// Returns once the volume is served, and puts off its sleep. Throws `not_found` if it is gone.
  virtual Task<void> wake(VolumeClient client) = 0;
  /// Carries NFS between `guest` and the volume, until either side ends. If `guest` is still open
  /// after a failure, nothing has been read from it.
  virtual Task<void> serve(VolumeClient client, asio::ip::tcp::socket& guest) = 0;
};

}  // namespace airlock
