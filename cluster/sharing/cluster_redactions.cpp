#include "cluster/sharing/cluster_redactions.hpp"

namespace airlock::cluster {
namespace {

constexpr const char* redact_verb = "redact";
// A node may have to rewrite its whole log.
constexpr std::chrono::minutes redaction_timeout{5};

}  // namespace

ClusterRedactions::ClusterRedactions(Core& core, const Neighbours& neighbours, ClusterLists& lists)
    : core_(core), neighbours_(neighbours), lists_(lists) {
  neighbours.peers().serve(redact_verb, std::bind_front(&ClusterRedactions::answer, this));
}

Task<Json> ClusterRedactions::answer(Json asked) const {
  const Caller caller{asked.at("tenant"), {asked.at("principal"), asked.at("request_id")}};
  auto done = asked.at("done").get<std::vector<Redaction>>();
  co_await core_.redactions().redact_on_this_node(caller, asked.at("process"), done);
  co_return Json(done);
}

// One node's failure must not keep the others from erasing theirs.
Task<void> ClusterRedactions::ask_all(Json asked, std::vector<Redaction>& done) const {
  asked["done"] = done;
  const auto take = [&](Task<Json> call) -> Task<void> {
    const Json answered = co_await std::move(call);
    for (const Redaction& each : answered.get<std::vector<Redaction>>()) {
      if (std::ranges::count(done, each.session, &Redaction::session) == 0) done.push_back(each);
    }
  };
  std::optional<Error> failure;
  const auto ask = [&](Member member) -> Task<void> {
    std::optional<Error> error = node_is_down(member.name);
    if (member.offer) {
      error = co_await error_from(
          take(neighbours_.peers().call(member, redact_verb, asked, redaction_timeout)));
    }
    if (error) failure = error;
  };
  co_await take(answer(asked));
  co_await neighbours_.node().refresh_members();
  std::vector<Task<void>> calls;
  for (const Member& member : neighbours_.all()) calls.push_back(ask(member));
  co_await all_at_once(std::move(calls));
  if (failure) throw Failure(*failure);
}

// A sandbox that moves during the first round can be in no node's log when that is asked.
Task<void> ClusterRedactions::redact(Caller caller, std::string process,
                                     std::vector<Redaction>& done) {
  const Json asked{{"tenant", caller.tenant},
                   {"principal", caller.cause.principal},
                   {"request_id", caller.cause.request_id},
                   {"process", process}};
  co_await ask_all(asked, done);
  co_await lists_.await_arrivals(caller.tenant);
  co_await ask_all(asked, done);
}

}  // namespace airlock::cluster
