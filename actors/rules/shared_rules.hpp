#pragma once

#include "actors/rules/decision.hpp"
#include "events/secret.hpp"
#include "events/template.hpp"
#include "events/warm_pool.hpp"

namespace airlock {

/// The rules of the entities that all nodes of a cluster share: tenants, tokens, templates, warm
/// pools and secrets. A request edits a copy of the state, and these say which facts lead there.
/// The same facts then serve an import, and a node that catches up with etcd.

/// Facts that are committed together.
template <class State>
struct EntityChange {
  Cause cause;
  std::optional<Instant> at;  ///< Empty: now.
  std::vector<typename State::Fact> facts;
};

template <class State>
using EntityChanges = std::vector<EntityChange<State>>;

/// What turns `before` into `after`. None, if the log would hold the same of both.
EntityChanges<Tenant> changes_between(const Tenant& before, const Tenant& after,
                                      const Cause& cause);
EntityChanges<TemplateRecord> changes_between(const TemplateRecord& before,
                                              const TemplateRecord& after, const Cause& cause);
EntityChanges<PoolSetting> changes_between(const PoolSetting& before, const PoolSetting& after,
                                           const Cause& cause);
EntityChanges<Secret> changes_between(const Secret& before, const Secret& after,
                                      const Cause& cause);

/// A token's state says who made it and who revoked it, so `cause` is not used.
EntityChanges<ApiToken> changes_between(const ApiToken& before, const ApiToken& after,
                                        const Cause& cause);

/// Drops a change to an entity whose creation this node has never seen, as can happen in a cluster.
template <class State>
Result<Decision<State>> decide(const State& state, const typename State::Fact& fact,
                               Instant /*now*/)
  requires requires { stream_of(state); }
{
  const bool begins = fact.index() == 0;
  const bool exists = state.exists() || state.id == tenant_stream(default_tenant);
  return begins || exists ? Decision<State>{.facts = {fact}} : Decision<State>{};
}

}  // namespace airlock
