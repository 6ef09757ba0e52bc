#include "cli/commands/sandboxes/port_forward.hpp"

#include <fmt/core.h>

#include <boost/asio/redirect_error.hpp>
#include <list>

#include "base/socket_stream.hpp"
#include "base/threads.hpp"
#include "base/untrusted_json.hpp"
#include "cli/client/operations.hpp"
#include "cli/client/sandbox_names.hpp"
#include "cli/client/session_dialer.hpp"
#include "cli/terminal/terminal.hpp"
#include "http/transport/syntax.hpp"

namespace airlock::cli {
namespace {

using asio::ip::tcp;

constexpr std::chrono::milliseconds accept_retry_delay{100};

/// Returns the type of a text frame, or throws the error that it holds.
std::string read_control_frame(const http::SocketMessage& message) {
  const Json frame = parse_untrusted_json(message.bytes);
  if (frame.at("type") == "error") throw Failure(Errc::operation_failed, frame.at("message"));
  return frame.at("type");
}

Task<void> carry_to_guest(ByteStream& client, http::WebSocket& guest) {
  for (std::string bytes; !(bytes = co_await client.read()).empty();) {
    co_await guest.send({std::move(bytes), true});
  }
  co_await guest.send({to_text({{"type", "close_stdin"}, {"seq", 0}})});
}

Task<void> carry_from_guest(http::WebSocket& guest, ByteStream& client) {
  while (std::optional<http::SocketMessage> message = co_await guest.receive()) {
    if (message->binary) {
      co_await client.write(std::move(message->bytes));
      continue;
    }
    const std::string type = read_control_frame(*message);
    if (type == "stdout_closed" || type == "closed") co_await client.finish();
    if (type == "closed") co_return;
  }
  throw Failure(Errc::link_lost, "the connection to the server was lost");
}

/// One local port. Each of its connections gets a WebSocket of the same session.
class ForwardedPort {
 public:
  ForwardedPort(const Runtime& runtime, Endpoint server, const std::string& sandbox,
                const asio::ip::address& address, PortPair ports)
      : runtime_(runtime),
        server_(std::move(server)),
        path_(sandbox_path(sandbox)),
        remote_(ports.remote),
        acceptor_(runtime.io) {
    try {
      acceptor_ = tcp::acceptor(runtime.io, tcp::endpoint(address, ports.local));
    } catch (const boost::system::system_error& error) {
      throw Failure(Errc::conflict, fmt::format("cannot listen on port {} of {}: {}", ports.local,
                                                address.to_string(), error.code().message()));
    }
  }

  Task<void> open_session() {
    session_ = (co_await call(
                    {"POST", path_ + "/port-sessions", {{"port", remote_}, {"protocol", "tcp"}}}))
                   .at("id");
  }

  void announce() const {
    const tcp::endpoint local = acceptor_.local_endpoint();
    const std::string host = local.address().to_string();
    print_line(fmt::format("Forwarding from {}:{} -> {}",
                           local.address().is_v6() ? '[' + host + ']' : host, local.port(),
                           remote_));
  }

  Task<void> accept_connections() {
    for (;;) {
      boost::system::error_code error;
      tcp::socket client =
          co_await acceptor_.async_accept(asio::redirect_error(asio::use_awaitable, error));
      if (error) {
        co_await runtime_.clock.sleep(accept_retry_delay);
      } else {
        spawn(runtime_.io, serve(std::move(client)));
      }
    }
  }

 private:
  Task<Json> call(ApiRequest request) {
    return call_on_pool(runtime_, server_, interruption(), std::move(request));
  }

  Task<void> serve(tcp::socket client) {
    const std::optional<Error> error = co_await error_from(carry(client));
    if (!error) co_return;
    // Reset the connection, so that the client does not take partial data for a complete answer.
    boost::system::error_code gone_already;
    std::ignore = client.set_option(tcp::socket::linger(true, 0), gone_already);
    std::ignore = client.close(gone_already);  // The destructor would undo that option.
    complain(fmt::format("a connection to port {} failed: {}", remote_, error->message));
  }

  Task<Json> new_attachment() {
    const auto ask = [this] { return call({"POST", path_ + "/sessions/" + session_ + ":attach"}); };
    try {
      co_return co_await ask();
    } catch (const Failure& failure) {
      if (failure.code() != Errc::conflict) throw;  // A session lasts for a day.
    }
    co_await open_session();
    co_return co_await ask();
  }

  Task<void> carry(tcp::socket& socket) {
    socket.set_option(tcp::no_delay(true));
    Json attach = co_await new_attachment();
    attach["url"] = Path(attach.at("url").get<std::string>()).replace_filename("attach").string();
    const auto guest =
        co_await dial_session(runtime_, server_, std::move(attach), "?half_close=true");
    const std::optional<http::SocketMessage> first = co_await guest->receive();
    if (!first || read_control_frame(*first) != "attached") {
      throw Failure(Errc::link_lost, "the server closed the connection");
    }
    SocketStream client(socket);
    // Unless the client has gone, the other direction says when it is over, and how.
    Condition never(runtime_.io);
    const auto send = [&]() -> Task<void> {
      const std::optional<Error> error = co_await error_from(carry_to_guest(client, *guest));
      if (!error || error->code == Errc::link_lost) co_await never.wait();
    };
    co_await either(carry_from_guest(*guest, client), send());
  }

  Runtime runtime_;
  Endpoint server_;
  std::string path_;
  int remote_;
  tcp::acceptor acceptor_;
  std::string session_;
};

}  // namespace

PortPair parse_port_pair(const std::string& text) {
  const std::size_t colon = text.find(':');
  const auto remote = http::parse_unsigned(text.substr(colon + 1));
  const auto local = http::parse_unsigned(colon == 0 ? "0" : text.substr(0, colon));
  if (!local || !remote || *local > UINT16_MAX || *remote > UINT16_MAX || *remote == 0) {
    throw Failure(Errc::invalid_request,
                  "'" + text + "' is not PORT, LOCAL:PORT or :PORT, with ports up to 65535");
  }
  return {static_cast<int>(*local), static_cast<int>(*remote)};
}

int forward_ports(const PortForwardOptions& options) {
  boost::system::error_code malformed;
  const auto address = asio::ip::make_address(
      options.address == "localhost" ? "127.0.0.1" : options.address, malformed);
  if (malformed) throw Failure(Errc::invalid_request, "--address must be an IP address");
  const Endpoint server = locate_server(options.data_dir);
  const std::string sandbox = resolve_sandbox(server, options.sandbox);

  Threads threads;
  const Runtime runtime = threads.runtime();
  std::list<ForwardedPort> ports;
  for (const std::string& text : options.ports) {
    ports.emplace_back(runtime, server, sandbox, address, parse_port_pair(text));
  }
  const auto serve = [&]() -> Task<void> {
    for (ForwardedPort& port : ports) co_await port.open_session();
    for (ForwardedPort& port : ports) {
      spawn(runtime.io, port.accept_connections());
      port.announce();
    }
    co_await until_raised(runtime.io, interruption());
  };
  threads.run(serve());
  threads.shut_down();  // The connections' coroutines refer to `ports`.
  return interrupted_status();
}

}  // namespace airlock::cli
