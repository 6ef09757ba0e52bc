#include "vmm-adapter/link/link_pipe.hpp"

#include "base/untrusted_json.hpp"
#include "vmm-adapter/link/link_inbox.hpp"

namespace airlock {

using protocol::FrameType;
using protocol::Violation;

// NOLINTNEXTLINE(bugprone-exception-escape): sending throws only when memory has run out.
LinkPipe::~LinkPipe() {
  // Once both sides have finished, the agent has only the last bytes left to deliver.
  if (!result_ && !(at_end_ && is_finished_)) line_->send(FrameType::cancel, {});
}

void LinkPipe::receive(const protocol::Frame& frame) try {
  if (result_) throw Violation("a frame follows its stream's result");
  changed_.notify();
  switch (frame.type) {
    case FrameType::notice:
      if (notice_) throw Violation("a notice was not called for");
      notice_ = parse_untrusted_json(frame.payload);
      return;
    case FrameType::data: return receive_data(frame.payload);
    case FrameType::credit: return receive_credit(protocol::decode_offset(frame.payload));
    case FrameType::result: result_ = result_from(parse_untrusted_json(frame.payload)); return;
    case FrameType::request:
    case FrameType::cancel: throw Violation("a frame is of a type that only hosts send");
  }
} catch (const Failure& failure) {
  throw Violation(failure.what());
} catch (const Json::exception&) {
  throw Violation("a message has the wrong shape");
}

void LinkPipe::receive_data(std::string_view bytes) {
  if (at_end_) throw Violation("bytes follow the end of a pipe");
  if (unread_.size() + bytes.size() > protocol::pipe_window_bytes) {
    throw Violation("a pipe went past its credit");
  }
  at_end_ = bytes.empty();
  unread_ += bytes;
}

void LinkPipe::receive_credit(std::uint64_t offset) {
  if (offset > sent_) throw Violation("credit came for bytes that were not sent");
  if (offset < credited_) throw Violation("credit was taken back");
  credited_ = offset;
}

Task<void> LinkPipe::wait() {
  line_->require_open();
  co_await changed_.wait();
}

Task<Json> LinkPipe::opened() {
  while (!notice_ && !result_) co_await wait();
  co_return notice_ ? *notice_ : result_->value();
}

Task<Json> LinkPipe::result() {
  while (!result_) co_await wait();
  co_return result_->value();
}

Task<std::string> LinkPipe::read() {
  while (unread_.empty() && !at_end_ && !result_) co_await wait();
  if (unread_.empty()) {
    if (result_ && !at_end_) result_->value();
    was_read_to_end_ = true;
    changed_.notify();
    co_return std::string();
  }
  taken_ += unread_.size();
  if (!result_) line_->send(FrameType::credit, protocol::encode_offset(taken_));
  co_return std::exchange(unread_, {});
}

Task<void> LinkPipe::write(std::string bytes) {
  for (std::string_view rest = bytes; !rest.empty();) {
    co_await line_->room();
    while (!result_ && sent_ - credited_ == protocol::pipe_window_bytes) co_await wait();
    if (result_) {
      // A failure ends the caller's reading too, which would cost it the guest's last bytes.
      while (at_end_ && !was_read_to_end_) co_await changed_.wait();
      result_->value();
      co_return;
    }
    line_->require_open();
    const std::string_view part = rest.substr(0, protocol::pipe_window_bytes - (sent_ - credited_));
    line_->send(FrameType::data, std::string(part));
    sent_ += part.size();
    rest.remove_prefix(part.size());
  }
}

Task<void> LinkPipe::finish() {
  is_finished_ = true;
  if (!result_) line_->send(FrameType::data, {});
  co_return;
}

}  // namespace airlock
