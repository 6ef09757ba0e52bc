#pragma once

#include "actors/rules/decision.hpp"
#include "events/access.hpp"

/// A cluster and a migration tell these entities the same thing more than once, so a repeat
/// changes nothing.
namespace airlock {

Result<Decision<Tenant>> decide(const Tenant& tenant, const Tenant::Fact& command, Instant now);
Result<Decision<ApiToken>> decide(const ApiToken& token, const ApiToken::Fact& command,
                                  Instant now);

}  // namespace airlock
