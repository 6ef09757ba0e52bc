#include "http/cluster/moving_stream.hpp"

#include "http/transport/event_stream.hpp"

namespace airlock::http {
namespace {

Task<std::string> read_body_once(std::shared_ptr<std::string> rest) {
  co_return std::exchange(*rest, {});
}

struct MovingStream {
  std::function<Task<void>(BodyWriter)> stream;
  std::function<Task<void>()> await_departure;
  Request request;
  std::function<void(Request&)> resume;
  std::function<Task<Response>(Request)> route;
  bool has_events = false;
  std::function<bool()> is_ending;

  /// Returns false if the sandbox has left first. Then it has stopped between two writes.
  Task<bool> run_here(const BodyWriter& write) {
    Condition changed(co_await asio::this_coro::executor);
    bool has_left = false;
    bool is_writing = false;
    const auto cut = [&]() -> Task<void> {
      co_await await_departure();
      if (is_ending) co_await changed.until([&] { return !is_ending(); });
      has_left = true;
      if (route) co_await changed.until([&] { return !is_writing; });
    };
    const auto write_while_here = [&](std::string bytes) -> Task<void> {
      co_await changed.until([&] { return !has_left; });
      if (has_events) note_last_id(bytes);
      is_writing = true;
      co_await write(std::move(bytes));
      is_writing = false;
      changed.notify();
    };
    bool has_ended = false;
    const auto run = [&]() -> Task<void> {
      co_await stream(write_while_here);
      has_ended = true;
    };
    const std::optional<Error> error = co_await error_from(either(run(), cut()));
    if (error && (!has_left || is_writing)) throw Failure(*error);
    co_return has_ended || !has_left;
  }

  void note_last_id(std::string_view events) {
    constexpr std::string_view field = "\nid: ";
    const std::size_t at = events.rfind(field);
    if (at == std::string_view::npos) return;
    events.remove_prefix(at + field.size());
    request.headers["last-event-id"] = events.substr(0, events.find('\n'));
  }

  Task<void> run_there(BodyWriter write) {
    request.headers.try_emplace(std::string(resumes_header));
    request.body.clear();
    resume(request);
    request.headers.erase("transfer-encoding");
    request.headers["content-length"] = std::to_string(request.body.size());
    request.read_body = std::bind_front(
        read_body_once, std::make_shared<std::string>(std::exchange(request.body, {})));
    const Response rest = co_await route(std::move(request));
    if (rest.status != 200 || !rest.stream)
      throw Failure(Errc::link_lost, "the sandbox has moved, and its stream cannot go on");
    co_await rest.stream(std::move(write));
  }
};

Task<void> run_moving_stream(std::shared_ptr<MovingStream> moving, BodyWriter write) {
  if (co_await moving->run_here(write)) co_return;
  if (!moving->route) throw Failure(Errc::link_lost, "the sandbox has moved");
  co_await moving->run_there(std::move(write));
}

}  // namespace

void follow_move(Response& response, std::function<Task<void>()> await_departure, Request request,
                 std::function<Task<Response>(Request)> route) {
  const bool has_events = route && std::ranges::any_of(response.headers, [](const auto& header) {
                            return header.second == event_stream_type;
                          });
  response.stream = std::bind_front(
      run_moving_stream,
      std::make_shared<MovingStream>(
          MovingStream{std::move(response.stream), std::move(await_departure), std::move(request),
                       response.resume, std::move(route), has_events, response.is_ending}));
}

}  // namespace airlock::http
