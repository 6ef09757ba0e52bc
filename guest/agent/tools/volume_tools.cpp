// The tools that mount volumes, and the one that starts Linux's NFS server for a volume. With one
// export and fixed clients, it needs none of the daemons that usually come with it.

#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <iomanip>
#include <sstream>

#include "guest/agent/tools/file_access.hpp"
#include "guest/agent/volume_mounts.hpp"

namespace airlock::guest {
namespace {

using Json = nlohmann::json;

constexpr const char* nfsd_folder = "/run/nfsd";
constexpr const char* never = " 32503680000 ";
constexpr std::uint16_t port_mapper_port = 111;

// From linux/nfsd/export.h.
enum ExportFlag { read_only = 0x1, any_port = 0x2, no_subtree_check = 0x400, numbered = 0x2000 };

void bind_volume_folder(int disk) {
  const std::string source = "/proc/self/fd/" + std::to_string(disk) + "/volume";
  if (std::filesystem::create_directory(source)) {
    check(chmod(source.c_str(), ACCESSPERMS), "open", source);
    check(syncfs(disk), "sync the disk");
  }
  std::filesystem::create_directory(protocol::volume_folder);
  check(mount(source.c_str(), protocol::volume_folder, nullptr, MS_BIND, nullptr), "mount", source);
}

// The kernel's server does not start unless a port mapper has taken its registrations.
void start_port_mapper() {
  const Descriptor listener(check(socket(AF_INET, SOCK_STREAM, 0), "make a socket"));
  const int on = 1;
  setsockopt(listener.number(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  const sockaddr_in address{AF_INET, htons(port_mapper_port), {htonl(INADDR_LOOPBACK)}};
  check(bind(listener.number(), reinterpret_cast<const sockaddr*>(&address), sizeof address),
        "listen as the port mapper");
  check(listen(listener.number(), SOMAXCONN), "listen as the port mapper");
  if (check(fork(), "make a process") > 0) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  std::ignore = signal(SIGCHLD, SIG_IGN);
  for (;;) {
    const Descriptor client(accept(listener.number(), nullptr, nullptr));
    if (fork() != 0) continue;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    // The kernel sends each small call at once, and waits for its answer.
    for (std::string_view call; (call = read_block(client.number())).size() > 8;) {
      write_all(client.number(), protocol::rpc_reply(call.substr(4, 4), protocol::rpc_success));
    }
    _exit(0);
  }
}

/// The kernel asks a daemon only for what its caches lack.
void add_export(bool is_read_only, std::uint32_t filesystem) {
  const auto fill = [](const std::string& cache, const std::string& entry) {
    write_setting("/proc/net/rpc/" + cache + "/channel", entry + '\n');
  };
  const std::string clients = is_read_only ? "readers " : "writers ";
  for (int number = 0; number <= UINT8_MAX; ++number) {
    const std::string address = protocol::nfs_client_address(is_read_only, number);
    fill("auth.unix.ip", ("nfsd " + address).append(never).append(clients));
  }
  const int flags = (is_read_only ? read_only : 0) | any_port | no_subtree_check | numbered;
  fill("nfsd.export", clients + protocol::volume_folder + never + std::to_string(flags) +
                          " 65534 65534 " + std::to_string(filesystem));
  std::ostringstream key;
  key << "1 \\x" << std::hex << std::setw(8) << std::setfill('0') << htonl(filesystem);
  fill("nfsd.fh", clients + key.str() + never + protocol::volume_folder);
}

Json serve_volume(const Tool& tool) {
  const auto set = [](const char* name, const std::string& value) {
    write_setting(child_of(nfsd_folder, name), value + '\n');
  };
  const std::string threads = child_of(nfsd_folder, "threads");
  if (!status_if_present(threads)) {
    bind_volume_folder(tool.disk);
    std::filesystem::create_directory(nfsd_folder);
    check(mount("nfsd", nfsd_folder, "nfsd", 0, nullptr), "mount", nfsd_folder);
  }
  if (read_block(open_file(threads, O_RDONLY).number()) != "0\n") return Json::object();
  start_port_mapper();
  set("versions", "-4 +3");
  set("max_block_size", "1048576");
  set("max_connections", std::to_string(2 * protocol::pipes_max));
  for (const bool is_read_only : {false, true})
    add_export(is_read_only, protocol::filesystem_id_of(tool.request.at("volume")));
  set("portlist", "tcp " + std::to_string(protocol::nfs_port));
  set("threads", "8");
  return Json::object();
}

// ext4 gives nobody its reserved blocks, not even root.
Json limit_volume(const Tool& tool) {
  struct statvfs disk{};
  struct stat status{};
  check(fstatvfs(tool.disk, &disk), "measure the disk");
  check(fstat(tool.disk, &status), "find the disk");
  const std::filesystem::path device =
      std::filesystem::read_symlink("/sys/dev/block/" + std::to_string(major(status.st_dev)) + ':' +
                                    std::to_string(minor(status.st_dev)));
  const fsblkcnt_t usual = std::min<fsblkcnt_t>(disk.f_blocks / 50, 4096);
  write_setting("/sys/fs/ext4" / device.filename() / "reserved_clusters",
                std::to_string(tool.request.at("is_full") ? disk.f_blocks : usual));
  return Json::object();
}

Json set_mounts(const Tool& tool) {
  return {{"trouble", mount_volumes(tool.request.at("mounts"))}};
}

}  // namespace

ToolTable volume_tools() {
  return {{protocol::serve_volume_tool, serve_volume},
          {protocol::limit_volume_tool, limit_volume},
          {protocol::mount_volumes_tool, set_mounts}};
}

}  // namespace airlock::guest
