#pragma once

#include <functional>

#include "events/selection.hpp"

namespace airlock {

struct PageRequest {
  std::size_t limit = 0;
  std::string after;  ///< The `next` of the page before, or empty.
  /// Whether a cluster's list may leave out a node that does not answer. Else it is refused.
  bool may_lack_nodes = false;
};

template <class Item>
struct Page {
  std::vector<Item> items;
  std::optional<std::string> next;         ///< Opaque bytes. Empty on the last page.
  std::vector<std::string> nodes;          ///< Where each item is, if the list is a cluster's.
  std::vector<std::string> missing_nodes;  ///< Those whose items it lacks.
};

struct SandboxFilter {
  bool oldest_first = false;
  std::function<bool(const Sandbox&)> accepts;  ///< If set. It is called on any thread.
  bool includes_deleted = false;                ///< Then the newest always comes first.
  SandboxSelection selection;
  bool hides_keepers = false;  ///< Those of volumes.
};

}  // namespace airlock
