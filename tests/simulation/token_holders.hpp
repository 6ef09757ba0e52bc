#pragma once

#include "service/access/token_requests.hpp"
#include "tests/simulation/clients.hpp"

namespace airlock::simulation {

/// Makes and revokes tokens, and has them leave commands unstarted, all across crashes.
class TokenHolders {
 public:
  TokenHolders(World& world, Front& front) : world_(world), front_(front) {}

  void send_new();
  /// Holds the server's tokens against what it has answered.
  void check(const Core& core) const;

 private:
  /// What has been asked may have happened, and what has been answered has.
  struct Revocations {
    bool of_itself = false;
    bool of_descendants = false;
  };

  struct Held {
    std::string secret;
    std::string maker;
    Revocations asked;
    Revocations answered;
  };

  [[nodiscard]] bool has_ended(const std::string& id, Revocations Held::* by) const;
  Task<void> create(const Core& core, std::string maker);
  Task<void> revoke(const Core& core, std::string id, Descendants descendants);
  Task<void> leave_command(const Core& core, std::string id, std::string sandbox);

  World& world_;
  Front& front_;
  std::map<std::string, Held> held_;  ///< By id, which is the principal of a token with no name.
};

}  // namespace airlock::simulation
