#include "vmm-adapter/unix_socket.hpp"

namespace airlock {
namespace {

/// Reaches a path through a descriptor of its folder.
class ShortAddress {
 public:
  explicit ShortAddress(const Path& path)
      : folder_(path.parent_path(), O_PATH | O_DIRECTORY),
        endpoint_("/proc/self/fd/" + std::to_string(folder_.descriptor()) + "/" +
                  path.filename().string()) {}
  [[nodiscard]] const asio::local::stream_protocol::endpoint& endpoint() const { return endpoint_; }

 private:
  File folder_;
  asio::local::stream_protocol::endpoint endpoint_;
};

}  // namespace

Descriptor listen_at(const Path& path) {
  std::filesystem::remove(path);
  const ShortAddress address(path);
  Descriptor listener(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!listener ||
      bind(listener.get(), address.endpoint().data(), address.endpoint().size()) != 0 ||
      listen(listener.get(), 16) != 0) {
    throw_system_failure("listen at " + path.string());
  }
  return listener;
}

Task<UnixSocket> connect_to(Path path) {
  const ShortAddress address(path);
  UnixSocket connection(co_await asio::this_coro::executor);
  co_await connection.async_connect(address.endpoint(), asio::use_awaitable);
  co_return connection;
}

}  // namespace airlock
