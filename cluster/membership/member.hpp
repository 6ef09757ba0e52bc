#pragma once

#include "cluster/json.hpp"
#include "events/machine.hpp"

namespace airlock::cluster {

/// What happens to the sandboxes of a node whose lease has ended.
BOOST_DEFINE_ENUM_CLASS(Takeover, manual, automatic)

/// A node's capacity, which it publishes so that others can place sandboxes on it.
struct Offer {
  Platform platform;
  std::int64_t free_memory_mib = 0;    ///< Rounded, and up to a few seconds old.
  std::vector<std::string> templates;  ///< Sorted short names of the templates that it has ready.
  bool is_draining = false;
  bool operator==(const Offer&) const = default;
};
BOOST_DESCRIBE_STRUCT(Offer, (), (platform, free_memory_mib, templates, is_draining))

/// A node that has joined, and has not been given up.
struct Member {
  std::string name;
  std::string url;
  std::optional<Offer> offer;  ///< Empty if the node is down, that is, has no lease.
  int max_format = 0;          ///< The newest cluster format that it reads.
};
BOOST_DESCRIBE_STRUCT(Member, (), (name, url, offer, max_format))

}  // namespace airlock::cluster
