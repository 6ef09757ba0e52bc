#include "vmm-adapter/link/link_inbox.hpp"

#include "base/untrusted_json.hpp"

namespace airlock {
namespace {

using protocol::Violation;

constexpr std::size_t refusal_message_bytes_max = 8192;
constexpr int signal_number_max = 64;
constexpr int exit_code_max = 255;

Error error_from_refusal(const protocol::Refusal& refusal) {
  static const std::map<std::string, Errc> codes = {
      {"invalid", Errc::invalid_request},  {"not_found", Errc::not_found},
      {"forbidden", Errc::forbidden},      {"conflict", Errc::conflict},
      {"exhausted", Errc::rate_limited},   {"disk_full", Errc::failed_precondition},
      {"unknown_process", Errc::conflict}, {"unsupported", Errc::failed_precondition},
  };
  const auto found = codes.find(refusal.code);
  return {found == codes.end() ? Errc::internal : found->second,
          refusal.message.substr(0, refusal_message_bytes_max)};
}

}  // namespace

Result<Json> result_from(const Json& message) {
  if (!message.contains("error")) return Result<Json>(std::in_place_type<Json>, message.at("ok"));
  Error error = error_from_refusal(message.at("error").get<protocol::Refusal>());
  if (message.contains("partly_done")) error.details.push_back({"reason", "partly_done"});
  return Result<Json>(std::in_place_type<Error>, std::move(error));
}

void LinkInbox::receive(const protocol::Frame& frame) try {
  if (ended()) throw Violation("a frame follows its stream's result");
  switch (frame.type) {
    case protocol::FrameType::notice:
      if (!follows_process_ || pid_) throw Violation("a notice was not called for");
      pid_ = parse_untrusted_json(frame.payload).get<protocol::Started>().pid;
      return;
    case protocol::FrameType::data: return receive_data(frame.payload);
    case protocol::FrameType::result: return receive_result(parse_untrusted_json(frame.payload));
    case protocol::FrameType::request:
    case protocol::FrameType::credit:
    case protocol::FrameType::cancel: throw Violation("a frame is of a type that only hosts send");
  }
} catch (const Failure& failure) {
  throw Violation(failure.what());
} catch (const Json::exception&) {
  throw Violation("a message has the wrong shape");
}

void LinkInbox::receive_data(std::string_view payload) {
  if (!pid_) throw Violation("output came before its process started");
  if (payload.size() < 2) throw Violation("a data frame is empty");
  const auto channel = static_cast<Channel>(payload.front());
  if (channel != Channel::out && channel != Channel::err) throw Violation("unknown output channel");
  payload.remove_prefix(1);
  received_offset_ += payload.size();
  if (received_offset_ > credited_offset_ + protocol::output_window_bytes) {
    throw Violation("output went past its credit");
  }
  if (chunks_.empty() || chunks_.back().channel != channel ||
      chunks_.back().bytes.size() + payload.size() > chunk_bytes_max) {
    chunks_.push_back({channel, {}});
    held_bytes_ += sizeof(Chunk);
  }
  chunks_.back().bytes += payload;
  held_bytes_ += payload.size();
}

void LinkInbox::receive_result(const Json& result) {
  if (follows_process_ && !result.contains("error")) {
    const auto exit = result.at("ok").get<protocol::Exit>();
    if (!pid_) throw Violation("a process ended before it started");
    if (exit.signal < 0 || exit.signal > signal_number_max || exit.code < 0 ||
        exit.code > exit_code_max) {
      throw Violation("an exit status is out of range");
    }
    exit_ = exit;
  }
  result_ = result_from(result);
}

ProcessProgress LinkInbox::take_progress() {
  if (chunks_.empty() && ended()) result_->value();
  held_bytes_ = 0;
  return {std::exchange(chunks_, {}), exit_};
}

}  // namespace airlock
