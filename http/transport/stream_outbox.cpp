#include "http/transport/stream_outbox.hpp"

#include <boost/asio/write.hpp>

namespace airlock::http {

void StreamOutbox::add(std::initializer_list<std::string_view> parts) {
  if (waiting_.empty() && sending_.empty()) {
    post(socket_->get_executor(), [self = shared_from_this()] { self->send_waiting(); });
  }
  std::size_t bytes = waiting_.size();
  for (const std::string_view part : parts) bytes += part.size();
  waiting_.reserve(bytes);
  for (const std::string_view part : parts) waiting_ += part;
}

void StreamOutbox::send_waiting() {
  if (waiting_.empty() || !sending_.empty()) return;
  sending_.swap(waiting_);
  // Asio's own condition would stop at 64 KiB for each write.
  const auto all_at_once = [](boost::system::error_code error, std::size_t /*sent*/) {
    return error ? 0 : SIZE_MAX;
  };
  asio::async_write(
      *socket_, asio::buffer(sending_), all_at_once,
      [self = shared_from_this()](boost::system::error_code error, std::size_t /*sent*/) {
        self->error_ = error;
        self->changed_.notify();
        if (error) return;
        std::string().swap(self->sending_);
        self->send_waiting();
      });
}

Task<void> StreamOutbox::await_unsent_below(std::size_t bytes) {
  while (!error_ && waiting_.size() + sending_.size() >= bytes) co_await changed_.wait();
  if (error_) throw boost::system::system_error(error_);
}

}  // namespace airlock::http
