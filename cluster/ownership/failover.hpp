#pragma once

#include "cluster/membership/membership.hpp"
#include "cluster/routing/placement.hpp"

namespace airlock::cluster {

/// Gives up lost nodes, and hands their sandboxes to the others.
class Failover {
 public:
  Failover(Context& context, Roster& roster, Placement& placement, const Membership& membership)
      : context_(context), roster_(roster), placement_(placement), membership_(membership) {}

  /// Gives up the nodes that have chosen automatic takeover, and finishes what others have begun.
  void start();

  /// Throws `conflict` while the node has a lease. Returns how many sandboxes it had.
  Task<std::int64_t> give_up(std::string node);

 private:
  struct Absence {
    Revision generation = 0;
    Duration since{};
  };

  Task<void> watch();
  [[nodiscard]] bool is_first_that_is_up() const;
  bool is_overdue(const std::string& node, const Roster::Enrolled& enrolled);
  Task<std::int64_t> give_up(std::string node, Roster::Enrolled enrolled);
  Task<void> pass_on(std::string sandbox, std::string node, Roster::Enrolled lost,
                     std::map<std::string, Member>& new_owners);

  Context& context_;
  Roster& roster_;
  Placement& placement_;
  const Membership& membership_;
  std::map<std::string, Absence> absences_;
};

}  // namespace airlock::cluster
