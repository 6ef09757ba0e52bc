#include "vmm-adapter/qemu/qmp.hpp"

#include <boost/asio/read_until.hpp>

#include "base/untrusted_json.hpp"

namespace airlock {
namespace {

constexpr std::size_t qmp_line_bytes_max = 256 * 1024;
constexpr std::uint64_t qmp_replies_kept = 64;

}  // namespace

Task<void> Qmp::read_messages() {
  std::string buffer;
  try {
    for (;;) {
      const std::size_t size = co_await asio::async_read_until(
          socket_, asio::dynamic_buffer(buffer, qmp_line_bytes_max), '\n', asio::use_awaitable);
      Json message = parse_untrusted_json(std::string_view(buffer).substr(0, size));
      buffer.erase(0, size);
      if (message.contains("event")) ++events_seen_;
      if (const auto id = message.value("id", std::uint64_t{0}); id != 0 && id <= last_id_) {
        replies_[id] = std::move(message);
        // Nobody collects the reply to a command that was cancelled.
        if (replies_.size() > qmp_replies_kept) replies_.erase(replies_.begin());
      }
      changed_.notify();
    }
  } catch (const std::exception&) {
    close();
  }
}

void Qmp::send(const std::string& line, int descriptor) {
  // Commands are short and few, so the socket is full only if QEMU has hung.
  const ssize_t sent =
      send_with_descriptor(socket_.native_handle(), line, descriptor, MSG_DONTWAIT | MSG_NOSIGNAL);
  if (sent != static_cast<ssize_t>(line.size())) close();
}

Task<Json> Qmp::execute(std::string command, Json arguments, int descriptor) {
  const std::uint64_t id = ++last_id_;
  send(to_text({{"execute", command}, {"arguments", std::move(arguments)}, {"id", id}}),
       descriptor);
  while (!replies_.contains(id)) {
    if (!is_open()) throw Failure(Errc::link_lost, "QEMU closed its control socket");
    co_await changed_.wait();
  }
  Json reply = std::move(replies_.extract(id).mapped());
  if (reply.contains("error")) {
    throw Failure(Errc::operation_failed,
                  "QEMU refused " + command + ": " + reply["error"].value("desc", ""));
  }
  co_return std::move(reply["return"]);
}

Task<void> Qmp::event_after(std::uint64_t seen) {
  while (events_seen_ == seen && is_open()) co_await changed_.wait();
}

void Qmp::close() {
  boost::system::error_code ignored;
  std::ignore = socket_.close(ignored);
  changed_.notify();
}

}  // namespace airlock
