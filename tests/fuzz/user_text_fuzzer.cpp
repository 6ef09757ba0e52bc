// What people write: build files, settings, flags and commands.

#include <cassert>

#include "base/untrusted_json.hpp"
#include "cli/commands/history/open_archive.hpp"
#include "cli/commands/sandboxes/port_forward.hpp"
#include "cli/commands/templates/build_context.hpp"
#include "cli/flags/config_file.hpp"
#include "cli/mcp/rpc_reader.hpp"
#include "cli/mcp/tool.hpp"
#include "events/destination.hpp"
#include "events/masking.hpp"
#include "images/build/words.hpp"
#include "images/oci/image_config.hpp"
#include "replay-tools/summary.hpp"
#include "replay-tools/text.hpp"
#include "tests/fuzz/fuzzer.hpp"

namespace airlock::fuzzing {
namespace {

void as_image_config(const std::string& text) {
  ImageConfig config;
  take_docker_config(parse_untrusted_json(text), config);
  ImageConfig again;
  take_docker_config(docker_config_of(config), again);
  assert(Json(again) == Json(config));
  entrypoint_service(config, {});
}

void as_words(const std::string& text) {
  expand_variables(text, {{"A", "one two"}, {"EMPTY", ""}});
}

void as_ignore_file(const std::string& text) {
  std::ignore = cli::IgnoreRules(text).excludes("a/b/c.d");
}

void as_config_file(const std::string& text) {
  put_file("/airlock.toml", text);
  cli::read_config_file("/airlock.toml");
}

/// The text before a command, the start of its password, and the text after it.
void as_command_with_password(const std::string& input) {
  mask_passwords(input);
  const std::string secret = "hunter2";
  if (input.find(secret) != std::string::npos) return;
  std::string_view rest = input;
  const std::string before = take_piece(rest);
  if (before.find("password=") != std::string::npos) return;  // That would mask a part of the URL.
  std::string password = take_piece(rest) + secret;
  const auto require_masked = [&](const std::string& word) {
    const std::string command = before + ' ' + replay::command_line({word}) + ' ';
    assert(mask_passwords(command + std::string(rest)).find(secret) == std::string::npos);
  };
  std::erase(password, '\n');
  require_masked("username=ann\npassword=" + password + "\n\n");
  // With these, a URL can be read in two ways.
  std::erase_if(password,
                [](char letter) { return letter == '/' || letter == '?' || letter == '#'; });
  require_masked("https://ann:" + password + "@host/r.git");
}

void as_shown_text(const std::string& text) {
  const std::string shown = replay::printable(text);
  assert(replay::is_utf8(shown) && replay::printable(shown) == shown);
  assert(shown.find_first_of("\x1b\r\n") == std::string::npos);
  assert(replay::unfinished_character_bytes(text) <= text.size());
  assert(std::ranges::count(replay::csv_field(text), '"') % 2 == 0);
}

void as_destination(const std::string& text) {
  const std::optional<Destination> destination = parse_destination(text);
  if (!destination) throw Failure(Errc::invalid_request, "it is no destination");
  assert(parse_destination(destination->value) == destination);
}

void as_time(const std::string& text) { format_instant(cli::parse_time_or_age(text)); }

void as_ports(const std::string& text) {
  const cli::PortPair ports = cli::parse_port_pair(text);
  assert(ports.local >= 0 && ports.remote > 0 && std::max(ports.local, ports.remote) <= UINT16_MAX);
}

void as_mcp_arguments(const std::string& text) {
  static const cli::mcp::Tool tool = cli::mcp::command_tool();
  const Json arguments = parse_untrusted_json(text);
  if (!arguments.is_object()) return;  // The connection refuses that.
  const Json checked = tool.check(arguments);
  assert(tool.check(checked) == checked);
}

Json mcp_messages_in(std::string_view pieces) {
  Json seen = Json::array();
  cli::mcp::RpcReader reader(
      [&](const Json& id, const std::string& method, const Json& parameters) {
        assert(id.is_null() || id.is_string() || id.is_number_integer());
        assert(parameters.is_object());
        seen.push_back(Json::array({id, method, parameters}));
      },
      [&](const Json& id, int code, const std::string& message) {
        seen.push_back(Json::array({id, code, message}));
      });
  while (!pieces.empty()) reader.take(take_piece(pieces));
  reader.finish();
  return seen;
}

void as_mcp_lines(const std::string& input) {
  assert(mcp_messages_in(input) == mcp_messages_in(without_marks(input)));
}

}  // namespace

std::vector<Parser> parsers() {
  return {
      {"image's configuration",
       as_image_config,
       {R"({"Env":["A=b"],"User":"ann","WorkingDir":"w","Cmd":["a"],"Healthcheck":{"Test":["CMD","b"]}})"}},
      {"words", as_words, {R"(a "b $A" 'c' \d ${A:+x} ${EMPTY:-${A}})"}},
      {".dockerignore",
       as_ignore_file,
       {"# a\n**/*.[c-d]\n!a/b/?.d\n/a/../b\r\n", "\xef\xbb\xbf*\n"}},
      {"config file",
       as_config_file,
       {"data_dir = \"/a#\\u0062\" # c\nwarm = 0x10\ninternet = true\nratio = 1.5e1\n"
        "etcd = ['a', \"\"\"b\"\"\"]\negress-ceiling = []\n"}},
      {"command with a password",
       as_command_with_password,
       {join_pieces({"git clone", "p@ss w'", "&& curl 'http://host:80/a@b'"})}},
      {"shown text", as_shown_text, {"=é\"\x1b[0m\xe2\x80\xae\xe6\x97"}},
      {"destination", as_destination, {"*.Example.org.", "10.0.0.0/8", " ::1 "}},
      {"time", as_time, {"2030-01-31T08:00:00.1234+01:00", "2030-01-31", "1.5h"}},
      {"ports", as_ports, {"8080:80", ":80"}},
      {"MCP's arguments",
       as_mcp_arguments,
       {R"({"sandbox":"s","command":"ls","env":{"A":"b"},"timeout_seconds":5})"}},
      {"MCP's lines",
       as_mcp_lines,
       {join_pieces({R"({"jsonrpc":"2.0","id":1,"met)", "hod\":\"ping\"}\r\n\n",
                     R"({"jsonrpc":"2.0","method":"a","params":{"requestId":"b"}})"}),
        R"({"jsonrpc":"2.0","id":"a","result":{}})"}}};
}

}  // namespace airlock::fuzzing
