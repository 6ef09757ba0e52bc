#pragma once

#include <map>

#include "projections/tables.hpp"
#include "projections/views.hpp"

namespace airlock::cluster {

/// Makes one page of several nodes' pages. An item's place depends on nothing but the item, so a
/// cursor means the same on every node.
template <class Item>
class MergedPage {
 public:
  MergedPage(PageRequest request, bool oldest_first)
      : request_(std::move(request)), oldest_first_(oldest_first) {}

  /// Of two states of a sandbox that is moving, the later one counts.
  void add(Item item, const std::string& node) {
    std::string place = oldest_first_ ? table::place_by_age(item) : table::place_in_listing(item);
    if (place <= request_.after) return;
    if constexpr (std::same_as<Item, Sandbox>) {
      const auto rival = items_.find(place);
      if (rival != items_.end() && rival->second.first.updated_at >= item.updated_at) return;
    }
    items_[std::move(place)] = {std::move(item), node};
  }

  /// Ends the page at `place` at the latest, because some node has more items after that.
  void end_by(const std::string& place) { end_ = std::min(end_.value_or(place), place); }

  [[nodiscard]] Page<Item> finish() && {
    Page<Item> page{.next = end_};
    std::string last_place;
    for (auto& [place, found] : items_) {
      if (end_ && place > *end_) break;
      if (page.items.size() == request_.limit) {
        page.next = last_place;
        break;
      }
      page.items.push_back(std::move(found.first));
      page.nodes.push_back(found.second);
      last_place = place;
    }
    return page;
  }

 private:
  PageRequest request_;
  bool oldest_first_;
  std::map<std::string, std::pair<Item, std::string>> items_;  ///< By place, each with its node.
  std::optional<std::string> end_;
};

}  // namespace airlock::cluster
