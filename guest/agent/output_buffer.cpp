#include "guest/agent/output_buffer.hpp"

#include <algorithm>

namespace airlock::guest {

std::size_t OutputBuffer::room() const {
  constexpr std::size_t bytes_over_budget = 8 * 1024;
  const std::uint64_t held = end_ - credited_;
  if (budget_.is_spent()) return held == 0 ? bytes_over_budget : 0;
  if (held >= protocol::output_window_bytes || cost_ >= 2 * protocol::output_window_bytes) return 0;
  return std::min(protocol::output_window_bytes - held, piece_bytes_max);
}

void OutputBuffer::append(protocol::Channel channel, std::string_view bytes) {
  if (!segments_.empty() && segments_.back().channel == channel &&
      segments_.back().bytes.size() + bytes.size() <= piece_bytes_max) {
    Segment& last = segments_.back();
    const std::size_t cost_of_others = cost_ - last.cost();
    last.bytes += bytes;
    set_cost(cost_of_others + last.cost());
  } else {
    segments_.push_back({end_, channel, std::string(bytes)});
    set_cost(cost_ + segments_.back().cost());
  }
  end_ += bytes.size();
}

void OutputBuffer::credit(std::uint64_t offset) {
  credited_ = std::max(credited_, offset);
  while (!segments_.empty() &&
         segments_.front().start + segments_.front().bytes.size() <= credited_) {
    set_cost(cost_ - segments_.front().cost());
    segments_.pop_front();
  }
}

OutputBuffer::Piece OutputBuffer::piece_at(std::uint64_t offset) const {
  const std::uint64_t limit = std::min(end_, credited_ + protocol::output_window_bytes);
  if (offset >= limit) return {protocol::Channel::out, {}};
  const Segment& segment = *--std::ranges::upper_bound(segments_, offset, {}, &Segment::start);
  return {segment.channel,
          std::string_view(segment.bytes).substr(offset - segment.start, limit - offset)};
}

void OutputBuffer::set_cost(std::size_t cost) {
  budget_.used = budget_.used - cost_ + cost;
  cost_ = cost;
}

}  // namespace airlock::guest
