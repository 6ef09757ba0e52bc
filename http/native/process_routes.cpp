#include <csignal>

#include "http/field.hpp"
#include "http/native/representations.hpp"

namespace airlock::http::native {
namespace {

constexpr std::size_t input_bytes_max = 1024 * 1024;
constexpr int signal_max = 64;

Task<Session> session_of(const Call& call) {
  return call.core.sessions().get(call.caller, call.sandbox_id(), call.parameters.at("process_id"));
}

Response ok_response() { return json_response(200, {{"ok", true}}); }

Task<Response> list_processes(const Call& call) {
  co_return call.page_response(
      co_await call.core.sessions().running(call.caller, call.sandbox_id(), call.page_request()),
      describe_process);
}

Task<Response> get_process(const Call& call) {
  const Session session = co_await session_of(call);
  if (!session.pid)
    throw Failure(Errc::not_found,
                  "the command has no process; attach to start it, or to learn why");
  co_return json_response(200, describe_process(session));
}

int read_signal(const Call& call) {
  try {
    const Json json = call.json_body();
    return static_cast<int>(Field(json)["signal"].integer(1, signal_max));
  } catch (const Failure& refusal) {
    throw Failure(refusal.error());  // SPACE answers 400 to every fault here.
  }
}

Task<Response> signal_process(const Call& call) {
  const SessionSignaled signal{read_signal(call)};
  co_await call.core.sessions().signal(call.caller, co_await session_of(call), signal);
  co_return ok_response();
}

Task<Response> kill_process(const Call& call) {
  co_await call.core.sessions().signal(call.caller, co_await session_of(call), {SIGKILL, true});
  co_return ok_response();
}

Task<Response> write_process_input(const Call& call) {
  const Json json = call.json_body();
  const Field body(json);
  const std::int64_t offset = body["offset"].integer(0, INT64_MAX);
  std::string bytes = body["data_base64"] ? body["data_base64"].base64(input_bytes_max) : "";
  const bool close = body["close"] && body["close"].boolean();
  co_await call.core.sessions().write_input(call.caller, co_await session_of(call), offset,
                                            std::move(bytes), close);
  co_return ok_response();
}

}  // namespace

std::vector<Route> process_routes() {
  const std::string process = "/sandboxes/{sandbox_id}/processes/{process_id}";
  return {{"GET", "/sandboxes/{sandbox_id}/processes", list_processes},
          {"GET", process, get_process, Access::reader},
          {"POST", process + ":signal", signal_process},
          {"POST", process + ":kill", kill_process},
          {"POST", process + ":input", write_process_input}};
}

}  // namespace airlock::http::native
