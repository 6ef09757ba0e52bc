#include "service/sandboxes/output_follower.hpp"

#include "events/log/output_reader.hpp"

namespace airlock {

Task<OutputFollower::Step> OutputFollower::next(std::function<void(const OutputPage&)> take) {
  // So that a revocation does not wait behind all that a slow reader has left.
  if (std::exchange(is_stale_, false)) progress_ = co_await sessions_.progress(session().id);
  if (session().revoked) co_return Step::revoked;
  if (offset() >= progress_.output_length) {
    co_return session().in_guest() ? Step::caught_up : Step::ended;
  }

  if (!session().output_expired) {
    std::optional<Error> damage;
    co_await blocking(pool_, [&] {
      Result<OutputPage> page = attempt([&] { return reader_->read(progress_.output_length); });
      if (page.error() == nullptr) return take(page.value());
      damage = *page.error();
    });
    is_stale_ = is_live_;
    if (!damage) co_return Step::output;
    progress_ = co_await sessions_.progress(session().id);  // Retention may be to blame.
    if (!session().output_expired) throw Failure(*damage);
  }
  skipped_to_ = progress_.output_length;
  co_return Step::expired;
}

std::uint64_t OutputFollower::offset() const { return std::max(reader_->offset(), skipped_to_); }

Task<void> OutputFollower::wait() {
  progress_ = co_await sessions_.progress_beyond(session().id, offset());
}

}  // namespace airlock
