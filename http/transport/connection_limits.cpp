#include "http/transport/connection_limits.hpp"

namespace airlock::http {
namespace {

// One that has only just fallen idle is likely to have its next request on the way.
constexpr std::chrono::seconds idle_time_safe{3};

ConnectionLimits::Place counted_in(std::size_t& count, std::size_t amount = 1) {
  count += amount;
  return ConnectionLimits::Place([&count, amount] { count -= amount; });
}

}  // namespace

ConnectionLimits::Place ConnectionLimits::for_connection() {
  if (connections_ >= connections_max_) {
    if (idlers_.empty() || clock_.now() < idlers_.front().since + idle_time_safe) return {};
    closing_.splice(closing_.end(), idlers_, idlers_.begin());
    std::exchange(closing_.back().close, nullptr)();
  }
  return counted_in(connections_);
}

Task<ConnectionLimits::Place> ConnectionLimits::for_refusal() {
  co_await refusal_ended_.until([this] { return refusals_ < refusals_max; });
  co_return Place([this, count = counted_in(refusals_)]() mutable {
    count.reset();
    refusal_ended_.notify();
  });
}

ConnectionLimits::Place ConnectionLimits::for_idling(std::function<void()> close) {
  const auto idler = idlers_.insert(idlers_.end(), {clock_.now(), std::move(close)});
  return Place([this, idler] { (idler->close ? idlers_ : closing_).erase(idler); });
}

ConnectionLimits::Place ConnectionLimits::for_request_of(const std::string& tenant) {
  std::size_t& requests = requests_by_tenant_[tenant];
  if (requests < connections_max_ - connections_max_ / 4) return counted_in(requests);
  throw Failure(
      Errc::rate_limited,
      fmt::format("the tenant has {} requests and streams open, and may have no more", requests),
      {{"reason", "overloaded"}});
}

ConnectionLimits::Place ConnectionLimits::for_body_part(const std::string& tenant,
                                                        std::size_t bytes) {
  std::size_t& own = body_bytes_by_tenant_[tenant];
  if (body_bytes_ + bytes > body_bytes_max || own + bytes > tenant_body_bytes_max) return {};
  return Place(std::make_shared<std::pair<Place, Place>>(counted_in(body_bytes_, bytes),
                                                         counted_in(own, bytes)));
}

}  // namespace airlock::http
