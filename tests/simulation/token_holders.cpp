#include "tests/simulation/token_holders.hpp"

namespace airlock::simulation {
namespace {

Caller operator_named(std::string principal) {
  return {tenant, {std::move(principal)}, Role::administrator, true};
}

}  // namespace

void TokenHolders::send_new() {
  testing::Dice& dice = world_.dice;
  if (held_.empty() || dice.one_in(8)) {
    return front_.call({}, [this](const Core& core) { return create(core, "client"); });
  }
  const std::string id =
      std::next(held_.begin(), static_cast<int>(dice.below(held_.size())))->first;
  if (dice.one_in(2)) {
    return front_.call({}, [this, id](const Core& core) { return create(core, id); });
  }
  const std::vector<Sandbox> sandboxes = front_.sandboxes();
  if (!sandboxes.empty() && dice.one_in(2)) {
    const std::string sandbox = sandboxes[dice.below(sandboxes.size())].id;
    return front_.call({sandbox},
                       [=, this](const Core& core) { return leave_command(core, id, sandbox); });
  }
  const Descendants descendants = world_.pick({Descendants::kept, Descendants::revoked});
  front_.call({}, [=, this](const Core& core) { return revoke(core, id, descendants); });
}

bool TokenHolders::has_ended(const std::string& id, Revocations Held::* by) const {
  const Held* held = &held_.at(id);
  bool ended = (held->*by).of_itself;
  while (held_.contains(held->maker)) {
    held = &held_.at(held->maker);
    ended = ended || (held->*by).of_descendants;
  }
  return ended;
}

Task<void> TokenHolders::create(const Core& core, std::string maker) {
  const NewToken made =
      co_await core.tokens().create(operator_named(maker), {tenant, Role::member});
  held_[made.token.id] = {made.secret, maker};
}

Task<void> TokenHolders::revoke(const Core& core, std::string id, Descendants descendants) {
  const auto note = [&](Revocations& revocations) {
    revocations.of_itself = true;
    revocations.of_descendants |= descendants == Descendants::revoked;
  };
  note(held_.at(id).asked);
  co_await core.tokens().revoke(operator_named("client"), id, descendants);
  note(held_.at(id).answered);
  world_.note("a token is revoked");
  check(core);
}

Task<void> TokenHolders::leave_command(const Core& core, std::string id, std::string sandbox) {
  const Session session =
      co_await core.sessions().create(operator_named(id), std::nullopt, sandbox,
                                      {.argv = {"1", "1"}}, {}, SessionKind::process, std::nullopt);
  co_await revoke(core, id, Descendants::kept);
  const std::optional<Error> refusal =
      co_await error_from(discard(core.sessions().start({"client"}, session.id, false)));
  world_.require(refusal.has_value(), "a revoked token's command never starts", session.id);
}

void TokenHolders::check(const Core& core) const {
  const TokenTable& table = core.tokens().table();
  for (const auto& [id, held] : held_) {
    const ApiToken* token = table.with_secret(held.secret);
    const bool is_good = token != nullptr && table.is_good(*token);
    world_.require(!is_good || !has_ended(id, &Held::answered), "a revocation holds", id);
    world_.require(is_good || has_ended(id, &Held::asked), "a token lasts until it is revoked", id);
  }
}

}  // namespace airlock::simulation
