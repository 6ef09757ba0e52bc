#include "cli/mcp/connection.hpp"

#include <poll.h>
#include <unistd.h>
#include <condition_variable>

#include "cli/client/remote_command.hpp"
#include "cli/mcp/rpc_reader.hpp"

namespace airlock::cli::mcp {
namespace {

constexpr std::chrono::seconds pulse_interval{5};
constexpr std::size_t calls_max = 32;
constexpr int finish_poll_milliseconds = 20;

Json greeting(const Json& parameters) {
  const Json known = Json::array({"2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"});
  const Json asked = parameters.value("protocolVersion", Json());
  return {{"protocolVersion", std::ranges::count(known, asked) != 0 ? asked : known.front()},
          {"capabilities", {{"tools", Json::object()}}},
          {"serverInfo", {{"name", "airlock"}, {"version", AIRLOCK_VERSION}}},
          {"instructions",
           "Airlock gives you Linux virtual machines to work in. Call create_sandbox once, pass "
           "its id to the other tools, and call delete_sandbox when you are done. Paths are the "
           "sandbox's: it cannot see the user's files."}};
}

Json failed_result(const std::string& message) {
  return {{"content", Json::array({{{"type", "text"}, {"text", message}}})}, {"isError", true}};
}

Json result_from(const Json& outcome) {
  return {{"content", Json::array({{{"type", "text"}, {"text", to_text(outcome)}}})},
          {"structuredContent", outcome},
          {"isError", outcome.contains("error")}};
}

std::string advice_on(const Error& error) {
  const bool sleeps = std::ranges::count(error.details, "wake", &Detail::key) != 0;
  return error.message + (sleeps ? ", with wake_sandbox" : "");
}

}  // namespace

void Connection::RunningCall::cancel() {
  cancelled = true;
  cancellation.raise();
}

Connection::Connection(const RunOptions& defaults, std::function<Endpoint()> find_server)
    : defaults_(defaults), find_server_(std::move(find_server)), tools_(sandbox_tools()) {
  tools_.push_back(command_tool());
  tools_.push_back(port_tool());
  std::ranges::move(step_tools(), std::back_inserter(tools_));
  std::ranges::move(file_tools(), std::back_inserter(tools_));
}

Connection::~Connection() {
  for (RunningCall& call : calls_) call.cancel();
}

void Connection::serve() {
  read_lines();
  for (forget_finished(); !calls_.empty(); forget_finished()) {
    interruption().wait(-1, 0, finish_poll_milliseconds);
  }
}

void Connection::read_lines() {
  std::string block(64 * 1024, 0);
  RpcReader reader(
      [this](const Json& id, const std::string& method, const Json& parameters) {
        if (!id.is_null()) return take_request(id, method, parameters);
        if (method == "notifications/cancelled") cancel(parameters.value("requestId", Json()));
      },
      [this](const Json& id, int code, const std::string& message) { refuse(id, code, message); });
  for (;;) {
    interruption().wait(STDIN_FILENO, POLLIN);
    const ssize_t count = read(STDIN_FILENO, block.data(), block.size());
    if (count < 0 && (errno == EINTR || errno == EAGAIN)) continue;
    if (count <= 0) return reader.finish();
    reader.take(std::string_view(block.data(), count));
  }
}

void Connection::take_request(const Json& id, const std::string& method, const Json& parameters) {
  if (method == "initialize") return send(id, "result", greeting(parameters));
  if (method == "ping") return send(id, "result", Json::object());
  if (method == "tools/call") return begin_call(id, parameters);
  if (method != "tools/list") return refuse(id, rpc_error::method, "there is no such method");
  Json described = Json::array();
  for (const Tool& tool : tools_) described.push_back(tool.describe());
  send(id, "result", {{"tools", described}});
}

void Connection::cancel(const Json& id) {
  for (RunningCall& call : calls_) {
    if (call.id == id) call.cancel();
  }
}

void Connection::begin_call(const Json& id, const Json& parameters) {
  const Json name = parameters.value("name", Json());
  const auto tool = std::ranges::find_if(tools_, [&](const Tool& one) { return name == one.name; });
  if (tool == tools_.end()) {
    return refuse(id, rpc_error::parameters, "there is no such tool; see tools/list");
  }
  Json arguments = parameters.value("arguments", Json());
  if (!arguments.is_null() && !arguments.is_object()) {
    return refuse(id, rpc_error::parameters, "arguments must be an object");
  }
  forget_finished();
  if (calls_.size() >= calls_max) {
    return send(id, "result", failed_result("32 calls are running; wait for one to end"));
  }
  RunningCall& call = calls_.emplace_back();
  call.id = id;
  if (const Json meta = parameters.value("_meta", Json()); meta.is_object()) {
    call.progress_token = meta.value("progressToken", Json());
  }
  call.thread = std::jthread([this, &call, tool, given = std::move(arguments)] {
    run_call(call, *tool, given);
    call.finished = true;
  });
}

void Connection::run_call(RunningCall& call, const Tool& tool, const Json& arguments) {
  Json result;
  try {
    const std::jthread pulse([&](const std::stop_token& stop) { report_pulse(call, stop); });
    Json checked = tool.check(arguments);
    const Endpoint server = find_server_();
    ApiClient client(server, &call.cancellation);
    const auto report = [&](const std::string& message) { report_progress(call, message); };
    result = result_from(
        tool.run({defaults_, server, call.cancellation, client, std::move(checked), report}));
  } catch (const Stopped&) {
    return;
  } catch (const std::exception& exception) {
    result = failed_result(advice_on(error_of(exception)));
  }
  if (!call.cancelled) send(call.id, "result", std::move(result));
}

// A client may give up on a call that it hears nothing of.
void Connection::report_pulse(RunningCall& call, const std::stop_token& stop) {
  std::mutex unshared;
  std::unique_lock lock(unshared);
  std::condition_variable_any stopped;
  for (std::chrono::seconds spent = pulse_interval;; spent += pulse_interval) {
    if (stopped.wait_for(lock, stop, pulse_interval, [&] { return stop.stop_requested(); })) return;
    report_progress(call, "still at work, after " + std::to_string(spent.count()) + " s");
  }
}

void Connection::report_progress(RunningCall& call, const std::string& message) {
  const Json& token = call.progress_token;
  if (call.cancelled || (!token.is_string() && !token.is_number_integer())) return;
  const std::scoped_lock in_order(call.reporting);
  write_message(
      {{"jsonrpc", "2.0"},
       {"method", "notifications/progress"},
       {"params",
        {{"progressToken", token}, {"progress", ++call.progress}, {"message", message}}}});
}

void Connection::forget_finished() {
  calls_.remove_if([](const RunningCall& call) { return call.finished.load(); });
}

void Connection::refuse(const Json& id, int code, const std::string& message) {
  send(id, "error", {{"code", code}, {"message", message}});
}

void Connection::send(const Json& id, const char* field, Json value) {
  write_message({{"jsonrpc", "2.0"}, {"id", id}, {field, std::move(value)}});
}

void Connection::write_message(const Json& message) {
  const std::string line = to_text(message) + '\n';
  const std::scoped_lock lock(output_);
  try {
    write_output(STDOUT_FILENO, line, interruption());
  } catch (...) {
    interruption().raise();  // The client has gone, or this process is going.
  }
}

}  // namespace airlock::cli::mcp
