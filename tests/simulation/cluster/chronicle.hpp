#pragma once

#include "tests/simulation/cluster/fleet.hpp"

namespace airlock::simulation {

/// Every event that any node has ever synced, to hold the surviving histories against.
class Chronicle {
 public:
  explicit Chronicle(Fleet& fleet);

  /// The node is, or may be, about to be given up.
  void excuse(const std::string& node) { excused_.insert(node); }

  /// Each event is in the chain, or the chain owns up to its loss. Once all nodes are back, a lost
  /// event is in a side branch unless a disk has taken it along.
  void check(const std::string& sandbox, const std::vector<Record>& chain) const;
  [[nodiscard]] std::vector<std::string> sandboxes() const;
  [[nodiscard]] bool tells_of_deleting(const std::string& sandbox) const {
    return deleted_.contains(sandbox);
  }

 private:
  struct Entry {
    std::uint64_t link = 0;
    std::string type;
    const FleetNode* author = nullptr;
    int disks_lost_before = 0;

    [[nodiscard]] bool has_lost_its_disk() const { return author->disks_lost > disks_lost_before; }
  };

  void enter(const FleetNode& node, const Record& record);
  void note_move(const Event& event);

  Fleet& fleet_;
  World& world_;
  std::map<std::string, std::map<std::string, Entry>> entries_;  ///< By sandbox and hash.
  std::map<std::string, std::string> sandboxes_by_key_;
  std::set<std::string> excused_;
  std::set<std::string> deleted_;
};

}  // namespace airlock::simulation
