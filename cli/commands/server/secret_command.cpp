#include <fmt/format.h>
#include <fmt/ranges.h>
#include <poll.h>
#include <termios.h>
#include <unistd.h>

#include <boost/algorithm/string/replace.hpp>

#include "base/byte_order_mark.hpp"
#include "cli/flags/api_subcommand.hpp"
#include "cli/terminal/raw_terminal.hpp"
#include "cli/terminal/stop_signal.hpp"
#include "cli/terminal/table.hpp"
#include "cli/terminal/terminal.hpp"
#include "service/secrets/secret_requests.hpp"

namespace airlock::cli {
namespace {

struct SecretOptions {
  std::string data_dir;
  bool as_json = false;
  std::string name;
  std::vector<std::string> hosts;
  std::optional<std::string> header;
};

std::string path_of_secret(const std::string& name) {
  require_secret_name(name);
  return "/v1/secrets/" +
         boost::replace_all_copy(boost::replace_all_copy(name, "/", "%2F"), "+", "%2B");
}

/// Empty at the end of the input.
std::optional<char> next_input_byte() {
  for (char byte = 0;;) {
    interruption().wait(STDIN_FILENO, POLLIN);
    const ssize_t count = read(STDIN_FILENO, &byte, 1);
    if (count >= 0) return count == 0 ? std::nullopt : std::optional(byte);
    if (errno != EINTR && errno != EAGAIN) throw_system_failure("read the value");
  }
}

// In raw mode, since a terminal's own line editing cuts a line at 4095 bytes.
std::string read_typed_value() {
  constexpr char control_c = 3;
  constexpr char control_d = 4;
  constexpr char control_u = 21;
  std::string value;
  std::ignore = interruption();
  const RawTerminal without_echo;
  fmt::print(stderr, "Value (not shown): ");
  std::optional<char> key;
  while ((key = next_input_byte()) && key != '\r' && key != '\n' && key != control_d &&
         key != control_c) {
    const bool erases = key == '\b' || key == '\x7f';
    if (key == control_u) value.clear();
    if (erases && !value.empty()) value.pop_back();
    if (!erases && key != control_u) value += *key;
  }
  // The rest of what was pasted must not reach the shell.
  tcflush(STDIN_FILENO, TCIFLUSH);
  fmt::print(stderr, "\r\n");
  if (key == control_c) throw Stopped{};
  return value;
}

std::string read_piped_value() {
  std::string value;
  while (const std::optional<char> byte = next_input_byte()) {
    constexpr std::size_t dropped_bytes_max = 5;
    value += *byte;
    if (value.size() > SecretRequests::value_bytes_max + dropped_bytes_max) {
      throw Failure(Errc::invalid_request, fmt::format("the value has more than {} bytes",
                                                       SecretRequests::value_bytes_max));
    }
  }
  value = without_byte_order_mark(std::move(value));
  if (value.ends_with('\n')) value.resize(value.size() - (value.ends_with("\r\n") ? 2 : 1));
  return value;
}

void set_secret(ApiClient& client, const SecretOptions& options) try {
  // A name is in the history for good, so one that may hold the value is neither sent nor quoted.
  if (options.name.find('=') != std::string::npos) {
    throw Failure(Errc::invalid_request,
                  "give only the secret's name; its value goes on standard input");
  }
  const std::string path = path_of_secret(options.name);
  const std::string value = isatty(STDIN_FILENO) != 0 ? read_typed_value() : read_piped_value();
  const Json made = client.call(
      {"PUT", path, {{"value", value}, {"hosts", options.hosts}, {"header", options.header}}});
  if (options.as_json) return print_json(made);
  print_line(options.name);
  if (isatty(STDERR_FILENO) == 0) return;
  fmt::print(stderr, "It goes in the header {} to {}\n", made.at("header").get<std::string>(),
             fmt::join(made.at("hosts").get<std::vector<std::string>>(), ", "));
} catch (const Stopped&) {
  throw Failure(Errc::operation_failed, "interrupted; the secret has not changed");
}

void print_secrets(ApiClient& client, const SecretOptions& options) {
  const Json secrets = client.call({"GET", "/v1/secrets"}).at("data");
  if (options.as_json) return print_json(secrets);
  std::vector<TableRow> rows{{"NAME", "HEADER", "SET", "HOSTS"}};
  for (const Json& secret : secrets) {
    const auto hosts = secret.at("hosts").get<std::vector<std::string>>();
    rows.push_back(
        {secret.at("name"), hosts.empty() ? "-" : secret.at("header").get<std::string>(),
         secret.at("readable") == true ? time_since(secret.at("updated_at")) : "damaged; set it",
         hosts.empty() ? "as E2B's rules say" : fmt::format("{}", fmt::join(hosts, ", "))});
  }
  print_table(std::move(rows));
}

void remove_secret(ApiClient& client, const SecretOptions& options) {
  client.call({"DELETE", path_of_secret(options.name)});
  options.as_json ? print_json({{"name", options.name}}) : print_line(options.name);
}

}  // namespace

void add_secret_command(CLI::App& app, Action& chosen) {
  const auto options = std::make_shared<SecretOptions>();
  CLI::App& group = *app.add_subcommand("secret", "Keep credentials that sandboxes use unseen");

  CLI::App& set = add_api_subcommand(group, chosen, options, "set",
                                     "Store a secret from standard input", set_secret);
  set.add_option("name", options->name, "What `--secret` will call it")->required();
  set.add_option("--host", options->hosts,
                 "A domain, *.domain or address that may be sent it, or one :PORT; repeatable")
      ->type_name("HOST")
      ->allow_extra_args(false)
      ->delimiter(',')
      ->required();
  set.add_option("--header", options->header,
                 "The header that carries it; by default Authorization")
      ->type_name("NAME");
  set.footer(
      "It replaces the value, hosts and header of a secret with that name, in running sandboxes "
      "too.\nExample: gh auth token | airlock secret set GH_TOKEN --host github.com");

  add_api_subcommand(group, chosen, options, "ls", "List secrets, without their values",
                     print_secrets)
      .alias("list");
  add_api_subcommand(group, chosen, options, "rm", "Delete a secret, in running sandboxes too",
                     remove_secret)
      .add_option("name", options->name, "The secret")
      ->required();
}

}  // namespace airlock::cli
