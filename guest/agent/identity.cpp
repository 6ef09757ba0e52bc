#include "guest/agent/identity.hpp"

#include <fcntl.h>
#include <linux/random.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>

#include "guest/agent/refusal.hpp"

namespace airlock::guest {
namespace {

constexpr const char* kernel_boot_id_path = "/proc/sys/kernel/random/boot_id";
constexpr const char* own_boot_id_path = "/run/airlock-boot-id";

// Only the line that ends like this is the agent's to change.
constexpr std::string_view hosts_line_ending = " # set by airlock\n";

// A sandbox whose owner has damaged /etc, or filled the disk, must still be reachable.
template <class Content>
void try_to_rewrite(const std::string& path, const Content& content) {
  try {
    const Descriptor file = open_file(path, O_RDWR | O_CREAT);
    overwrite(file, content(file));
  } catch (const std::system_error& error) {
    report(path + " is out of date: " + error.what());
  }
}

void take_host_name(const std::string& name) {
  const auto is_legal = [](char letter) { return letter > ' ' && letter <= '~' && letter != '#'; };
  if (!std::ranges::all_of(name, is_legal)) {
    throw Refused("invalid", in_quotes(name) + " is not a host name");
  }
  check(sethostname(name.data(), name.size()), "set the host name");
  try_to_rewrite("/etc/hostname", [&](const Descriptor&) { return name + '\n'; });
  try_to_rewrite("/etc/hosts",
                 [&](const Descriptor& file) { return with_host_line(read_whole(file), name); });
}

}  // namespace

std::string with_host_line(std::string hosts, const std::string& host_name) {
  // OCI images often have no localhost line, and expect the container runtime to add it.
  if (hosts.find("localhost") == std::string::npos) hosts.insert(0, "127.0.0.1\tlocalhost\n");
  const std::string line = ("127.0.1.1\t" + host_name).append(hosts_line_ending);
  const std::size_t ending = hosts.find(hosts_line_ending);
  if (ending == std::string::npos) {
    if (!hosts.empty() && hosts.back() != '\n') hosts += '\n';
    return hosts + line;
  }
  const std::size_t previous = hosts.rfind('\n', ending);
  const std::size_t start = previous == std::string::npos ? 0 : previous + 1;
  return hosts.replace(start, ending + hosts_line_ending.size() - start, line);
}

Identity::Identity()
    : random_(open_file("/dev/urandom", O_WRONLY)),
      boot_id_(open_file(own_boot_id_path, O_WRONLY | O_CREAT)) {
  overwrite(boot_id_, read_file(kernel_boot_id_path));
  check(mount(own_boot_id_path, kernel_boot_id_path, nullptr, MS_BIND, nullptr), "cover",
        kernel_boot_id_path);
}

void Identity::adopt(const protocol::Hello& hello) {
  if (hello.incarnation == incarnation_) return;
  // After a rollback it is the same sandbox, whose files must be as they were.
  if (!hello.machine_id.empty() && hello.machine_id != machine_id_) {
    take_host_name(hello.host_name);
    try_to_rewrite("/etc/machine-id", [&](const Descriptor&) { return hello.machine_id + '\n'; });
    machine_id_ = hello.machine_id;
  }
  if (!hello.incarnation.empty()) overwrite(boot_id_, hello.incarnation + '\n');
  incarnation_ = hello.incarnation;
}

void Identity::reseed(const std::string& entropy) {
  constexpr int bits_per_letter = 4;  // As for hex digits.
  struct {
    int bits;
    int size;
    std::array<char, 512> bytes;
  } pool{};  // The layout of rand_pool_info, which ends in an array of no fixed size.
  pool.size = static_cast<int>(entropy.copy(pool.bytes.data(), pool.bytes.size()));
  pool.bits = pool.size * bits_per_letter;
  check(ioctl(random_.number(), RNDADDENTROPY, &pool), "add entropy");
  // ENODATA: the generator has not started yet, and will start from the pool.
  if (ioctl(random_.number(), RNDRESEEDCRNG) < 0 && errno != ENODATA) {
    throw_errno("reseed", "the kernel");
  }
}

}  // namespace airlock::guest
