#include "service/commit_queue.hpp"

namespace airlock {
namespace {

// Enough to fill the log's batches, and well below the 128 socket events that Asio handles at a
// time. Otherwise the backlog would stay in the sockets, with no fairness and no refusals.
constexpr int commit_places = 48;
// Each request that is inside delays every step of another tenant's.
constexpr int places_in_company = 4;
constexpr std::chrono::seconds company_time{1};
// Two more requests follow each create, which must not wait behind all later creates.
constexpr int places_for_creates = commit_places / 3;
// A sandbox's actor commits one request at a time.
constexpr int places_for_one_sandbox = 2;

}  // namespace

struct CommitQueue::Party {
  explicit Party(const Executor& executor) : permits(executor, commit_places), lanes(executor) {}

  Semaphore permits;
  KeyedMutex lanes;  ///< By sandbox. Creates share one.
  std::size_t waiting = 0;
};

CommitQueue::CommitQueue(const Runtime& runtime, int length)
    : runtime_(runtime), permits_(runtime.io, commit_places), length_(length) {}

std::optional<Error> CommitQueue::refusal(const std::string& tenant,
                                          const std::string& sandbox) const {
  const auto own = parties_.find(tenant);
  if (own == parties_.end() || own->second->waiting == 0) return std::nullopt;
  const std::size_t share = length_ / std::ranges::count_if(parties_, [](const auto& entry) {
                              return entry.second->waiting > 0;
                            });
  if (own->second->waiting < (sandbox.empty() ? share / 2 : share)) return std::nullopt;
  return Error{Errc::rate_limited,
               "the server is busy, and too many of the tenant's requests are waiting; try again",
               {{"reason", "overloaded"}}};
}

std::shared_ptr<CommitQueue::Party> CommitQueue::party_of(const std::string& tenant) {
  if (const auto known = parties_.find(tenant); known != parties_.end()) return known->second;
  std::erase_if(parties_, [](const auto& entry) { return entry.second.use_count() == 1; });
  return parties_[tenant] = std::make_shared<Party>(runtime_.io);
}

bool CommitQueue::has_company(const std::string& tenant) {
  if (tenant != latest_tenant_) {
    other_at_ = latest_at_;
    latest_tenant_ = tenant;
  }
  latest_at_ = runtime_.clock.now();
  return abs(latest_at_ - other_at_) < company_time;
}

Task<CommitQueue::Permit> CommitQueue::acquire(std::string tenant, std::string sandbox) {
  if (std::optional<Error> error = refusal(tenant, sandbox)) throw Failure(std::move(*error));
  std::shared_ptr<Party> party = party_of(tenant);
  party->permits.resize(has_company(tenant) ? places_in_company : commit_places);
  ++party->waiting;
  const ScopeExit served([party] { --party->waiting; });
  KeyedMutex::Lock in_lane = co_await party->lanes.lock(
      sandbox, sandbox.empty() ? places_for_creates : places_for_one_sandbox);
  Semaphore::Guard of_tenant = co_await party->permits.acquire();
  Semaphore::Guard of_host = co_await permits_.acquire(tenant);
  co_return Permit{party, std::move(in_lane), std::move(of_tenant), std::move(of_host)};
}

}  // namespace airlock
