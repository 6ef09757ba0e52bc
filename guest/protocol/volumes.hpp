#pragma once

#include "guest/protocol/messages.hpp"

/// Volumes. Linux's own NFS server and client speak version 3, which has no state that two copies
/// of a guest could disagree on.
namespace airlock::protocol {

/// A guest finds each volume on one of these ports of its gateway.
inline constexpr int volume_port_first = 20000;
inline constexpr int volume_ports = 500;

/// A tool that makes `mounts` the guest's volumes.
inline constexpr const char* mount_volumes_tool = "mount_volumes";
struct VolumeMount {
  std::string volume;
  std::string name;
  std::string path;
  bool is_read_only = false;
  int port = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(VolumeMount, volume, name, path, is_read_only, port)

/// A tool that starts to serve the guest's disk as `volume`, unless it does already.
inline constexpr const char* serve_volume_tool = "serve_volume";
inline constexpr std::uint16_t nfs_port = 2049;
/// A tool that makes the volume refuse to grow while `is_full`. Files can still be deleted.
inline constexpr const char* limit_volume_tool = "limit_volume";
/// Where the serving guest has the volume. A file tool with `in_volume` sees it as its root.
inline constexpr const char* volume_folder = "/volume";

/// The server grants access by the address that a connection comes from.
inline std::string nfs_client_address(bool is_read_only, std::uint8_t number) {
  return (is_read_only ? "127.0.2." : "127.0.1.") + std::to_string(number);
}

/// It is in every file handle, and those live on in memory images. Zero would mean something else.
inline std::uint32_t filesystem_id_of(const std::string& volume) {
  constexpr std::size_t digits = 7;
  return 1 + std::stoul(volume.substr(volume.size() - digits), nullptr, 16);
}

/// A whole record that answers the RPC call `id` with `status`, and then with 1 as its result.
inline std::string rpc_reply(std::string_view id, char status) {
  using namespace std::string_literals;
  const auto word = [](char value) { return "\0\0\0"s + value; };
  return "\x80\0\0\x1c"s.append(id) + word(1) + word(0) + word(0) + word(0) + word(status) +
         word(1);
}
inline constexpr char rpc_success = 0;
inline constexpr char rpc_system_error = 5;

}  // namespace airlock::protocol
