#include "cluster/sharing/neighbours.hpp"

namespace airlock::cluster {

Task<void> all_at_once(std::vector<Task<void>> tasks) {
  if (tasks.empty()) co_return;
  if (tasks.size() == 1) co_return co_await std::move(tasks.front());
  std::vector<Task<void>> half;
  for (; half.size() < tasks.size(); tasks.pop_back()) half.push_back(std::move(tasks.back()));
  co_await both(all_at_once(std::move(tasks)), all_at_once(std::move(half)));
}

Error node_is_down(const std::string& node, const char* advice) {
  return {Errc::service_unavailable, "the node " + node + " is down" + advice, {{"node", node}}};
}

std::vector<Member> Neighbours::all() const {
  std::vector<Member> others;
  for (const auto& [name, member] : node_.members()) {
    if (name != node_.name()) others.push_back(member);
  }
  return others;
}

Task<bool> Neighbours::is_member(std::string name) const {
  if (!node_.members().contains(name)) co_await node_.refresh_members();
  co_return node_.members().contains(name);
}

Task<void> Neighbours::tell_one(Member member, std::string verb, Json arguments) const {
  const std::optional<Error> error = co_await error_from(discard(
      peers_.call(std::move(member), std::move(verb), std::move(arguments), brief_timeout)));
  if (error && error->code != Errc::service_unavailable) throw Failure(*error);
}

Task<void> Neighbours::tell(std::vector<Member> members, std::string verb, Json arguments) const {
  std::vector<Task<void>> calls;
  for (const Member& member : members) {
    if (member.offer) calls.push_back(tell_one(member, verb, arguments));
  }
  co_await all_at_once(std::move(calls));
}

Task<void> Neighbours::ask_owner(Member member, std::function<Task<void>(Member)> ask,
                                 std::set<std::string>* missing) const {
  std::optional<Error> error = node_is_down(
      member.name, ", and has sandboxes; start it, or give it up with `airlock node forget`");
  if (member.offer) error = co_await error_from(ask(member));
  if (!error) co_return;
  if (error->code != Errc::service_unavailable) throw Failure(*error);
  if (!co_await node_.owns_any(member.name)) co_return;
  if (missing == nullptr) throw Failure(*error);
  missing->insert(member.name);
}

Task<void> Neighbours::ask_owners(std::function<Task<void>(Member)> ask,
                                  std::set<std::string>* missing) const {
  std::vector<Task<void>> calls;
  for (const Member& member : all()) calls.push_back(ask_owner(member, ask, missing));
  co_await all_at_once(std::move(calls));
}

}  // namespace airlock::cluster
