#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

/// What the server tells `airlock-jail`, the small program that locks itself in and becomes a VMM.
namespace airlock::jail {

/// Where a jail's files are gathered, in its own mount namespace. Every host has this folder, and
/// nothing that a jail needs lies in it.
inline constexpr const char* staging_folder = "/sys";

inline constexpr const char* tap_name = "tap0";

/// For a plan that opens a gate: the VMM's pidfd, and the socket to send the gate's sockets on.
inline constexpr int gate_vmm_descriptor = 3;
inline constexpr int gate_reply_descriptor = 4;

struct Bind {
  std::string path;  ///< The same inside and outside. A relative one ends up at the top.
  bool writable = false;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Bind, path, writable)

struct Plan {
  bool opens_gate = false;  ///< Into a jail that exists. Of the rest, only `nft` then counts.
  bool makes_tap = false;
  std::string nft;  ///< The program that redirects the tap's traffic. Empty: not now.
  std::vector<std::string> cgroup_doors;  ///< Writing to each of these files joins a cgroup.
  std::uint64_t file_bytes_max = 0;
  std::string root;  ///< In the staging folder. Empty if the jail has no namespaces.
  std::vector<Bind> binds;
  std::vector<std::string> devices;
  bool has_private_memory = false;  ///< See private_memory.cpp.
  /// The program is Firecracker's jailer, which enters the root and changes the user by itself.
  bool runs_jailer = false;
  bool dies_with_server = false;
  unsigned user = 0;              ///< Also the group. With 0, both stay as they are.
  std::vector<std::string> argv;  ///< With none, it only shows that the jail can be entered.
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Plan, opens_gate, makes_tap, nft, cgroup_doors, file_bytes_max,
                                   root, binds, devices, has_private_memory, runs_jailer,
                                   dies_with_server, user, argv)

}  // namespace airlock::jail
