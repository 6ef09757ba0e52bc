#include "guest/agent/serial_port.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "guest/agent/devices.hpp"

namespace airlock::guest {

// Edge-triggered, because the port reports a hang-up for as long as no host is connected.
SerialPort::SerialPort(EventLoop& loop, std::string_view name)
    : port_(open_file(find_serial_port(name), O_RDWR)),
      watch_(loop, port_, EPOLLIN | EPOLLOUT | EPOLLET, [this] { may_receive_ = true; }) {}

std::size_t SerialPort::receive(std::span<char> space) {
  std::size_t filled = 0;
  // The driver hands over one page at a time.
  while (may_receive_ && filled < space.size()) {
    const ssize_t count = read(port_.number(), space.data() + filled, space.size() - filled);
    may_receive_ = count > 0;
    if (may_receive_) filled += count;
  }
  return filled;
}

std::size_t SerialPort::send(std::string_view bytes) {
  return std::max<ssize_t>(write(port_.number(), bytes.data(), bytes.size()), 0);
}

}  // namespace airlock::guest
