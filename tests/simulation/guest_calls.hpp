#pragma once

#include <deque>

#include "service/core.hpp"
#include "tests/simulation/fake_guest.hpp"

namespace airlock::simulation {

class Front;

/// Clients that append lines to a file and type lines into commands. No two lines are alike, so the
/// guests can tell that none comes twice, and check() that each acknowledged one came.
class GuestCalls {
 public:
  GuestCalls(World& world, Front& front) : world_(world), front_(front) {}

  void append(const Sandbox& sandbox);
  /// Types a line into each command that runs there, or into one.
  void type(const Sandbox& sandbox);
  void type(const Session& session);
  /// Sends an append again under its key, whether it was answered or not.
  void retry();

  void check(const GuestHistory& history) const;

 private:
  struct Line {
    std::string text;
    std::string sandbox;
    int attempts = 0;
    bool is_acknowledged = false;
  };

  std::string new_text();
  Task<void> insist(const Core& core, Line& line);
  Task<void> send_append(const Core& core, Line& line);
  Task<void> reboot(const Core& core, std::string sandbox);

  World& world_;
  Front& front_;
  int lines_made_ = 0;
  std::deque<Line> appends_;
  std::map<std::string, std::deque<Line>> typed_;  ///< By session.
};

}  // namespace airlock::simulation
