#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

/// What the server sends to `airlock-jail`, the small program that enters a jail and execs a VMM.
namespace airlock::jail {

/// Where a jail's files are gathered, in its own mount namespace. Every host has this folder, and
/// nothing that a jail needs lies in it.
inline constexpr const char* staging_folder = "/sys";

inline constexpr const char* tap_name = "tap0";

/// A small tmpfs in the jail, which the server reaches as /proc/PID/root/drafts.
inline constexpr const char* drafts_folder = "drafts";

struct Bind {
  std::string path;  ///< The same inside and outside. A relative one ends up at the top.
  bool writable = false;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Bind, path, writable)

struct Plan {
  bool makes_tap = false;
  std::vector<std::string> cgroup_task_files;  ///< See NewCgroup.
  std::uint64_t file_bytes_max = 0;
  std::string root;  ///< In the staging folder. Empty if the jail has no namespaces.
  std::vector<Bind> binds;
  std::vector<std::string> devices;
  bool has_drafts = false;
  bool has_private_memory = false;  ///< See private_memory.cpp.
  /// The program is Firecracker's jailer, which enters the root and changes the user by itself.
  bool runs_jailer = false;
  bool dies_with_server = false;
  unsigned user = 0;              ///< Also the group. With 0, both stay as they are.
  std::vector<std::string> argv;  ///< If empty, only tests that the jail can be entered.
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Plan, makes_tap, cgroup_task_files, file_bytes_max, root, binds,
                                   devices, has_drafts, has_private_memory, runs_jailer,
                                   dies_with_server, user, argv)

/// With this argument, the program is the server's reaper. It reads orders from its descriptor 1.
inline constexpr std::string_view reaper_argument = "reaper";

/// What the reaper must clean up when the server ends. The message may carry the pidfd of a process
/// to kill. An order replaces any earlier one of the same name; an empty one cancels it.
struct ReaperOrder {
  std::string name;
  std::vector<std::string> cgroups;
  std::string folder;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ReaperOrder, name, cgroups, folder)

}  // namespace airlock::jail
