#include "server/service_manager.hpp"

#include <spdlog/spdlog.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/local/datagram_protocol.hpp>

namespace airlock {

void tell_service_manager(std::string_view state) try {
  const char* variable = std::getenv("NOTIFY_SOCKET");
  if (variable == nullptr || *variable == 0) return;
  std::string address = variable;
  if (address.front() == '@') address.front() = 0;  // An abstract address.
  boost::asio::io_context context;
  boost::asio::local::datagram_protocol::socket socket(context);
  socket.open();
  socket.send_to(boost::asio::buffer(state), {address});
} catch (const std::exception& exception) {
  spdlog::warn("systemd cannot be reached at NOTIFY_SOCKET: {}", exception.what());
}

}  // namespace airlock
