#pragma once

#include <vector>

#include "base/json.hpp"

namespace airlock {

/// A port of a guest that can be reached from outside, or once could.
struct Exposure {
  int port = 0;
  bool open = false;
  bool is_public = false;
  Instant created_at;
  Instant updated_at;
};
BOOST_DESCRIBE_STRUCT(Exposure, (), (port, open, is_public, created_at, updated_at))

/// Opens every port of a sandbox, but for those that have an Exposure of their own.
struct Ingress {
  bool is_public = false;
  std::string host_mask;    ///< If set, the guest sees it as Host, with `${PORT}` filled in.
  std::vector<int> closed;  ///< Of a fork: those that its parent had closed or made private.
};
BOOST_DESCRIBE_STRUCT(Ingress, (), (is_public, host_mask, closed))

struct PortChanged {
  static constexpr std::string_view type = "sandbox.port_changed";
  int port = 0;
  bool open = false;
  std::optional<bool> is_public;  ///< Empty: as it was, or else private.
};
BOOST_DESCRIBE_STRUCT(PortChanged, (), (port, open, is_public))

}  // namespace airlock
