#pragma once

#include "cluster/json.hpp"
#include "events/machine.hpp"

namespace airlock::cluster {

/// What happens to the sandboxes of a node whose lease has ended.
BOOST_DEFINE_ENUM_CLASS(Takeover, manual, automatic)

/// What a node tells the others, for placement.
struct Offer {
  Platform platform;
  std::int64_t free_memory_mib = 0;    ///< Rounded, and up to a few seconds old.
  std::vector<std::string> templates;  ///< Marks of those that it can start at once, in order.
  bool is_draining = false;
  bool operator==(const Offer&) const = default;
};
BOOST_DESCRIBE_STRUCT(Offer, (), (platform, free_memory_mib, templates, is_draining))

/// A node that has joined, and has not been given up.
struct Member {
  std::string name;
  std::string url;
  std::optional<Offer> offer;  ///< Empty unless it has a lease, and so is up.
  int max_format = 0;          ///< The newest cluster format that it reads.
};
BOOST_DESCRIBE_STRUCT(Member, (), (name, url, offer, max_format))

}  // namespace airlock::cluster
