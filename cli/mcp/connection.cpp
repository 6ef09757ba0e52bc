#include "cli/mcp/connection.hpp"

#include <poll.h>
#include <unistd.h>

#include "cli/remote_command.hpp"
#include "events/support/untrusted_json.hpp"

namespace airlock::cli::mcp {
namespace {

constexpr std::size_t line_bytes_max = 8 * 1024 * 1024;
constexpr std::size_t calls_max = 32;
constexpr int finish_poll_milliseconds = 20;

namespace rpc_error {
constexpr int parse = -32700;
constexpr int request = -32600;
constexpr int method = -32601;
constexpr int parameters = -32602;
}  // namespace rpc_error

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
  std::string line;
  bool skipping = false;
  for (;;) {
    interruption().wait(STDIN_FILENO, POLLIN);
    const ssize_t count = read(STDIN_FILENO, block.data(), block.size());
    if (count < 0 && (errno == EINTR || errno == EAGAIN)) continue;
    if (count <= 0) return take_line(line);
    for (std::string_view rest(block.data(), count); !rest.empty();) {
      const std::string_view part = rest.substr(0, rest.find('\n'));
      if (!skipping) line += part;
      if (line.size() > line_bytes_max) {
        refuse(nullptr, rpc_error::request, "a message may have at most 8 MiB");
        line.clear();
        skipping = true;
      }
      if (part.size() == rest.size()) break;
      rest.remove_prefix(part.size() + 1);
      take_line(std::exchange(line, {}));
      skipping = false;
    }
  }
}

void Connection::take_line(std::string_view line) {
  if (line.find_first_not_of(" \t\r") == std::string_view::npos) return;
  Json message;
  try {
    message = parse_untrusted_json(line);
  } catch (const Failure& failure) {
    return refuse(nullptr, rpc_error::parse, failure.what());
  }
  if (!message.is_object()) {
    return refuse(nullptr, rpc_error::request, "send one object on each line, and no batches");
  }
  if (message.contains("result") || message.contains("error")) return;  // Nothing was asked.

  const bool is_request = message.contains("id");
  const bool has_good_id = message["id"].is_string() || message["id"].is_number_integer();
  const Json id = has_good_id ? message["id"] : Json();
  if (message["jsonrpc"] != "2.0" || !message["method"].is_string() || is_request != has_good_id) {
    return refuse(id, rpc_error::request,
                  R"(a request needs "jsonrpc": "2.0", a method, and a string or integer as id)");
  }
  Json& parameters = message["params"];
  if (parameters.is_null()) parameters = Json::object();
  if (!parameters.is_object()) {
    if (is_request) refuse(id, rpc_error::parameters, "params must be an object");
  } else if (is_request) {
    take_request(id, message["method"], parameters);
  } else if (message["method"] == "notifications/cancelled") {
    cancel(parameters["requestId"]);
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

void Connection::report_progress(RunningCall& call, const std::string& message) {
  const Json& token = call.progress_token;
  if (call.cancelled || (!token.is_string() && !token.is_number_integer())) return;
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
