#include "cli/client/operations.hpp"
#include "cli/mcp/tool.hpp"

namespace airlock::cli::mcp {
namespace {

Json link_port(const ToolCall& call) {
  const std::string sandbox = sandbox_path(call.sandbox());
  const std::string port = sandbox + "/ports/" + call.argument("port").dump();
  const ApiRequest link{"POST", port + "/link"};
  Result<Json> made = attempt([&] { return call.client.call(link); });
  // Not at once, since opening a public port again would make it private.
  if (made.error() != nullptr && made.error()->code == Errc::not_found) {
    call.client.call({"POST", port + "/open", Json::object()});
    return call.client.call(link);
  }
  return made.value();
}

}  // namespace

Tool port_tool() {
  return {"link_to_port",
          "Get a URL with which the user can open, in a browser, a web server that runs in a "
          "sandbox. The URL must be opened within five minutes. It does not make the port public.",
          Effect::adds,
          {{"sandbox", sandbox_schema()},
           {"port", integer_schema("The port that the server listens on.", 1, UINT16_MAX)}},
          {"sandbox", "port"},
          link_port};
}

}  // namespace airlock::cli::mcp
