#include "cli/client/session_dialer.hpp"

#include <unistd.h>

#include <boost/asio/connect.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/url/parse.hpp>

#include "http/transport/tls.hpp"

namespace airlock::cli {
namespace {

using asio::ip::tcp;

constexpr std::size_t frame_bytes_max = 1024 * 1024;
constexpr std::chrono::seconds connect_timeout{10};

Task<std::unique_ptr<http::WebSocket>> open_web_socket(Runtime runtime, Endpoint server,
                                                       std::string target) {
  const auto url = boost::urls::parse_uri(server.data_plane_url);
  if (!url) throw Failure(Errc::invalid_request, server.data_plane_url + " is not a URL");
  const bool secure = url->scheme_id() == boost::urls::scheme::https;
  const std::string host = url->host_address();
  std::string port = secure ? "443" : "80";
  if (url->has_port()) port = std::string(url->port());

  tcp::resolver resolver(runtime.io);
  tcp::socket socket(runtime.io);
  const auto addresses = co_await resolver.async_resolve(host, port, asio::use_awaitable);
  co_await asio::async_connect(socket, addresses, asio::use_awaitable);
  socket.set_option(tcp::no_delay(true));
  if (secure) {
    socket = co_await http::start_client_tls(std::move(socket), runtime.io, host, server.ca_file);
  }

  auto opened = std::make_unique<http::WebSocket>(std::move(socket), runtime.io, frame_bytes_max);
  co_await opened->connect(std::string(url->encoded_host_and_port()),
                           std::string(url->encoded_path()) + target);
  co_return opened;
}

}  // namespace

Task<Json> call_on_pool(Runtime runtime, Endpoint server, const StopSignal& stop,
                        ApiRequest request) {
  co_return co_await blocking(runtime.pool, [&]() -> Json {
    try {
      return ApiClient(server, &stop).call(request);
    } catch (const Stopped&) {
      throw Failure(Errc::link_lost, "the request was given up");
    }
  });
}

Task<std::unique_ptr<http::WebSocket>> dial_session(Runtime runtime, Endpoint server, Json attach,
                                                    std::string query) {
  auto socket = co_await runtime.clock.within(
      connect_timeout,
      open_web_socket(runtime, server, attach.at("url").get<std::string>() + query),
      {Errc::link_lost, "the server does not answer"});
  co_await socket->send({to_text({{"type", "attach"}, {"token", attach.at("token")}})});
  co_return socket;
}

Task<void> until_raised(Executor executor, const StopSignal& stop) {
  asio::posix::stream_descriptor raised(executor, dup(stop.descriptor()));
  co_await raised.async_wait(asio::posix::descriptor_base::wait_read, asio::use_awaitable);
}

}  // namespace airlock::cli
