#include "server/server_log.hpp"

#include <spdlog/async.h>
#include <spdlog/sinks/base_sink.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <condition_variable>
#include <thread>

#include "http/observer.hpp"

namespace airlock {
namespace {

constexpr std::size_t unwritten_lines_max = 4096;
constexpr std::chrono::milliseconds gathering_time{10};
constexpr std::chrono::seconds last_lines_timeout{2};

Json fields_of(const spdlog::details::log_msg& entry) {
  const std::string_view text(entry.payload.data(), entry.payload.size());
  if (text.starts_with(http::structured_message_mark)) {
    Json fields = Json::parse(text.substr(1), nullptr, false);
    if (fields.contains("message")) return fields;
  }
  return {{"message", text}};
}

/// Quoted and escaped unless it is plain, so that no value can end the line or act on a terminal.
std::string value_text(const Json& value, bool may_have_spaces) {
  const auto is_plain = [&](unsigned char letter) {
    return std::isgraph(letter) != 0 ? letter != '"' || may_have_spaces
                                     : letter == ' ' && may_have_spaces;
  };
  if (value.is_string() && std::ranges::all_of(value.get_ref<const std::string&>(), is_plain)) {
    return value;
  }
  return value.dump(-1, ' ', true, Json::error_handler_t::replace);
}

class LineSink final : public spdlog::sinks::base_sink<spdlog::details::null_mutex> {
 public:
  LineSink(bool as_json, spdlog::details::thread_pool& queue) : as_json_(as_json), queue_(queue) {}

  void await_flush() {
    std::unique_lock lock(flushing_);
    flushed_.wait_for(lock, last_lines_timeout, [this] { return is_flushed_; });
  }

 private:
  void sink_it_(const spdlog::details::log_msg& entry) override {
    const std::string time = format_instant(std::chrono::floor<Duration>(entry.time));
    const std::string level = spdlog::level::to_string_view(entry.level).data();
    Json fields = fields_of(entry);
    std::string line;
    if (as_json_) {
      fields.update({{"time", time}, {"level", level}});
      line = fields.dump(-1, ' ', true, Json::error_handler_t::replace);
    } else {
      line = time + ' ' + level + ' ' + value_text(fields["message"], true);
      fields.erase("message");
      for (const auto& [name, value] : fields.items()) {
        line += ' ' + name + '=' + value_text(value, false);
      }
    }
    if (unwritten_.size() + line.size() >= PIPE_BUF) write_out();
    unwritten_.append(line).append("\n");
    if (queue_.queue_size() > 0) return;
    write_out();
    // Lines gather meanwhile. Otherwise each would pay for waking this thread.
    std::this_thread::sleep_for(gathering_time);
  }

  void write_out() {
    std::ignore = ::write(STDERR_FILENO, unwritten_.data(), unwritten_.size());
    unwritten_.clear();
  }

  void flush_() override {
    write_out();
    const std::lock_guard lock(flushing_);
    is_flushed_ = true;
    flushed_.notify_all();
  }

  bool as_json_;
  spdlog::details::thread_pool& queue_;
  std::string unwritten_;
  std::mutex flushing_;
  std::condition_variable flushed_;
  bool is_flushed_ = false;
};

}  // namespace

ServerLog::ServerLog(bool as_json) {
  // Never destroyed, since that would wait for a reader that may have stalled.
  static const auto* const writer =
      new std::shared_ptr(std::make_shared<spdlog::details::thread_pool>(unwritten_lines_max, 1));
  spdlog::set_default_logger(std::make_shared<spdlog::async_logger>(
      "server", std::make_shared<LineSink>(as_json, **writer), *writer,
      spdlog::async_overflow_policy::overrun_oldest));
}

ServerLog::~ServerLog() {
  spdlog::default_logger()->flush();
  static_cast<LineSink&>(*spdlog::default_logger()->sinks().front()).await_flush();
}

}  // namespace airlock
