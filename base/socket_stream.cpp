#include "base/socket_stream.hpp"

#include <boost/asio/write.hpp>

namespace airlock {

asio::ip::tcp::socket moved_to(const Executor& thread, asio::ip::tcp::socket& socket) {
  asio::ip::tcp::socket moved(thread);
  boost::system::error_code error;
  const int descriptor = socket.release(error);
  // The protocol matters only for opening a socket.
  if (!error && moved.assign(asio::ip::tcp::v4(), descriptor, error)) close(descriptor);
  return moved;
}

Task<std::string> SocketStream::read() {
  if (!unread_.empty()) co_return std::exchange(unread_, {});
  if (!socket_.non_blocking()) socket_.non_blocking(true);
  for (;;) {
    co_await socket_.async_wait(asio::socket_base::wait_read, asio::use_awaitable);
    // Shared by all streams, so that an idle one holds no buffer.
    thread_local std::string buffer(64 * 1024, 0);
    boost::system::error_code error;
    const std::size_t count = socket_.read_some(asio::buffer(buffer), error);
    if (!error || error == asio::error::eof) co_return buffer.substr(0, count);
    if (error != asio::error::would_block) throw boost::system::system_error(error);
  }
}

Task<void> SocketStream::write(std::string bytes) {
  co_await asio::async_write(socket_, asio::buffer(bytes), asio::use_awaitable);
}

Task<void> SocketStream::finish() {
  boost::system::error_code gone_already;
  std::ignore = socket_.shutdown(asio::socket_base::shutdown_send, gone_already);
  co_return;
}

Task<void> carry_calls(asio::ip::tcp::socket socket, ByteStream& server, std::string first_answer) {
  socket.set_option(asio::ip::tcp::no_delay(true));
  SocketStream client(socket);
  if (!first_answer.empty()) co_await client.write(std::move(first_answer));
  co_await either(pump(client, server), pump(server, client));
}

}  // namespace airlock
