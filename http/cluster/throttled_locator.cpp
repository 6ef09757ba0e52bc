#include "http/cluster/throttled_locator.hpp"

#include "events/ids.hpp"
#include "service/sandboxes/guest_requests.hpp"

namespace airlock::http {
namespace {

constexpr const char* signer_verb = "signer.find";
constexpr std::int64_t look_ups_per_second = 50;
constexpr std::int64_t look_ups_at_once = 200;
constexpr std::size_t found_keys_max = 65536;
constexpr std::chrono::seconds signer_timeout{10};

Failure too_many_look_ups() {
  return {Errc::rate_limited,
          "too many requests without a token have named unknown sandboxes; try again"};
}

}  // namespace

ThrottledLocator::ThrottledLocator(cluster::Node& node, cluster::Peers& peers, const Core& core,
                                   const Credentials& credentials)
    : node_(node), peers_(peers), core_(core), signers_(core, credentials) {
  peers.serve(signer_verb, [this](Json asked) -> Task<Json> {
    Request request{.method = asked.at("method")};
    asked.at("query").get_to(request.query);
    const std::optional<e2b::Signer> signer = co_await signers_.find(request);
    co_return signer ? Json(signer->sandbox) : Json();
  });
}

Task<cluster::Node::OwnerLocation> ThrottledLocator::locate(std::string id, bool afresh) {
  const std::string key(routing_key(id));
  const bool is_free = !afresh && found_keys_.contains(key);
  if (!is_free && !co_await is_here(id) && !take_look_ups(1)) throw too_many_look_ups();
  cluster::Node::OwnerLocation location = co_await node_.locate(std::move(id), afresh);
  if (found_keys_.size() >= found_keys_max) found_keys_.clear();
  if (location.elsewhere && location.elsewhere->offer) {
    found_keys_.insert(key);
  } else {
    found_keys_.erase(key);
  }
  co_return location;
}

Task<std::optional<std::string>> ThrottledLocator::find_signer(const Request& request) {
  if (const auto here = co_await signers_.find(request)) co_return here->sandbox;
  if (!take_look_ups(std::ssize(node_.members()))) throw too_many_look_ups();

  const Json asked{{"method", request.method}, {"query", request.query}};
  std::optional<std::string> signer;
  std::optional<Error> silence;
  std::size_t waiting = 0;
  Condition answered(core_.runtime().io);
  const auto ask = [&](cluster::Member member) -> Task<void> {
    try {
      const Json found = co_await peers_.call(member, signer_verb, asked, signer_timeout);
      if (!found.is_null()) signer = found.get<std::string>();
    } catch (const std::exception& exception) {
      silence = error_of(exception);
    }
    --waiting;
    answered.notify();
  };
  for (const auto& [name, member] : node_.members()) {
    if (name == node_.name() || !member.offer) continue;
    ++waiting;
    spawn(core_.runtime().io, ask(member));
  }
  // Nothing cancels a handler, so this frame outlives the calls that were spawned above.
  co_await answered.until([&] { return waiting == 0; });
  if (!signer && silence) throw Failure(*silence);
  co_return signer;
}

bool ThrottledLocator::take_look_ups(std::int64_t count) {
  const std::int64_t wanted = std::min(count, look_ups_at_once);
  return look_ups_.take(wanted, look_ups_per_second, look_ups_at_once,
                        core_.runtime().clock.now()) == wanted;
}

Task<bool> ThrottledLocator::is_here(std::string id) const {
  if (is_session_id(id)) co_return !co_await error_from(discard(core_.sessions().attach(id)));
  co_return is_id(id, id_prefix::sandbox) && (co_await core_.guests().find(id)).exists();
}

}  // namespace airlock::http
