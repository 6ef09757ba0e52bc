#include "guest/agent/devices.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <stdexcept>
#include <thread>

#include "guest/agent/posix.hpp"

namespace airlock::guest {
namespace {

bool has_magic(const std::string& node, off_t offset, std::string_view magic) {
  std::string found(magic.size(), 0);
  return pread(open_file(node, O_RDONLY).number(), found.data(), found.size(), offset) > 0 &&
         found == magic;
}

}  // namespace

Drives find_drives() {
  std::vector<std::string> nodes;
  for (const auto& entry : std::filesystem::directory_iterator("/sys/block")) {
    const std::string name = entry.path().filename();
    if (name.starts_with("vd")) nodes.push_back("/dev/" + name);
  }
  if (nodes.size() < 3) throw std::runtime_error("the VM lacks a drive");
  std::ranges::sort(nodes);
  // The host attaches the one writable drive first, and some VMMs list their devices backwards.
  if (read_file("/sys/block/vda/ro") != "0\n") std::ranges::reverse(nodes);
  return {nodes[0], nodes[1], {nodes.begin() + 2, nodes.end()}};
}

const char* filesystem_of_layer(const std::string& node) {
  return has_magic(node, 0, "hsqs") ? "squashfs" : "erofs";
}

bool has_vsock() {
  const std::filesystem::directory_iterator devices("/sys/bus/virtio/devices");
  return std::any_of(begin(devices), end(devices), [](const auto& device) {
    return read_file(device.path() / "device") == "0x0013\n";
  });
}

std::string find_serial_port(std::string_view name) {
  using namespace std::chrono_literals;
  const std::string line = std::string(name) + '\n';
  const auto deadline = std::chrono::steady_clock::now() + 10s;
  do {
    std::error_code absent;
    for (const auto& port :
         std::filesystem::directory_iterator("/sys/class/virtio-ports", absent)) {
      std::string node = "/dev" / port.path().filename();
      const std::string name_path = port.path() / "name";
      if (access(node.c_str(), F_OK) == 0 && access(name_path.c_str(), F_OK) == 0 &&
          read_file(name_path) == line) {
        return node;
      }
    }
    std::this_thread::sleep_for(2ms);
  } while (std::chrono::steady_clock::now() < deadline);
  throw std::runtime_error("the VM has no virtio-serial port named " + std::string(name));
}

}  // namespace airlock::guest
