#include "guest/agent/devices.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <functional>
#include <stdexcept>
#include <thread>

#include "guest/agent/posix.hpp"

namespace airlock::guest {
namespace {

using DeviceTest = std::function<bool(const std::string& sysfs_folder, const std::string& node)>;

std::string wait_for_device(const std::string& kind, const std::string& description,
                            const DeviceTest& matches) {
  using namespace std::chrono_literals;
  const auto deadline = std::chrono::steady_clock::now() + 10s;
  do {
    std::error_code absent;
    for (const auto& entry : std::filesystem::directory_iterator("/sys/class/" + kind, absent)) {
      std::string node = "/dev" / entry.path().filename();
      if (access(node.c_str(), F_OK) == 0 && matches(entry.path(), node)) return node;
    }
    std::this_thread::sleep_for(2ms);
  } while (std::chrono::steady_clock::now() < deadline);
  throw std::runtime_error("the VM has no " + description);
}

bool has_magic(const std::string& node, off_t offset, std::string_view magic) {
  std::string found(magic.size(), 0);
  return pread(open_file(node, O_RDONLY).number(), found.data(), found.size(), offset) > 0 &&
         found == magic;
}

bool holds_erofs(const std::string& node) { return has_magic(node, 1024, "\xe2\xe1\xf5\xe0"); }

// An EROFS superblock has its random UUID where ext4 has its two bytes of magic.
bool holds_ext4(const std::string& node) {
  return has_magic(node, 1080, "\x53\xef") && !holds_erofs(node);
}

}  // namespace

std::string find_root_image() {
  return wait_for_device("block", "EROFS root image",
                         [](const auto&, const auto& node) { return holds_erofs(node); });
}

std::string find_disk() {
  return wait_for_device("block", "ext4 disk",
                         [](const auto&, const auto& node) { return holds_ext4(node); });
}

bool has_vsock() {
  const std::filesystem::directory_iterator devices("/sys/bus/virtio/devices");
  return std::any_of(begin(devices), end(devices), [](const auto& device) {
    return read_file(device.path() / "device") == "0x0013\n";
  });
}

std::string find_serial_port(std::string_view name) {
  const std::string line = std::string(name) + '\n';
  return wait_for_device("virtio-ports", "virtio-serial port named " + std::string(name),
                         [&](const std::string& folder, const auto&) {
                           const std::string path = folder + "/name";
                           return access(path.c_str(), F_OK) == 0 && read_file(path) == line;
                         });
}

}  // namespace airlock::guest
