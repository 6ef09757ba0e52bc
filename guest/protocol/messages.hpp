#pragma once

#include <cstdint>
#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

/// What the frames of the guest link say.
///
/// A request is its struct's fields plus `"op"`. A result is `{"ok": …}` or `{"error": Refusal}`.
/// Readers ignore unknown fields and default missing ones, so adding a field needs no new version.
/// Every request may arrive again on a later link, and takes effect once.
namespace airlock::protocol {

inline constexpr int version_oldest = 1;
inline constexpr int version_newest = 1;

/// The virtio-serial port that carries the link under QEMU.
inline constexpr std::string_view serial_port_name = "airlock.link";
/// The vsock port that carries the link under Firecracker. Only root can listen on one this low.
inline constexpr unsigned vsock_port = 52;

/// The agent sends a process's output up to this far past the durable offset.
inline constexpr std::uint64_t output_window_bytes = 1024 * 1024;

/// Either end of a pipe sends up to this far past what the other has taken.
inline constexpr std::size_t pipe_window_bytes = 128 * 1024;
inline constexpr std::size_t pipes_max = 256;

enum class Channel : std::uint8_t { out = 1, err = 2 };

struct Refusal {
  /// `invalid`, `not_found`, `forbidden`, `conflict`, `exhausted`, `disk_full`,
  /// `unknown_process`, `unsupported` or `internal`.
  std::string code;
  std::string message;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Refusal, code, message)

/// First on every link. If `incarnation` is new to the agent, it takes on the identity given here.
struct Hello {
  static constexpr std::string_view op = "hello";
  int oldest = version_oldest;
  int newest = version_newest;
  std::string incarnation;  ///< A UUID, which also serves as the boot id.
  std::string host_name;
  std::string machine_id;
  std::string entropy;  ///< Random text, credited to the kernel on every hello.
  std::string server;   ///< Random for each server process. A new value ends all earlier calls.
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Hello, oldest, newest, incarnation, host_name,
                                                machine_id, entropy, server)

struct Welcome {
  int version = 0;
  bool keeps_calls = false;   ///< The agent understands Call and EndCall.
  bool takes_steps = false;   ///< The agent understands the requests of steps.hpp.
  bool keeps_record = false;  ///< The agent understands those of record.hpp.
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Welcome, version, keeps_calls, takes_steps,
                                                keeps_record)

/// Sets the wall clock. Not part of Hello, which can wait in a socket while the guest boots.
struct SetClock {
  static constexpr std::string_view op = "set_clock";
  std::int64_t unix_nanoseconds = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(SetClock, unix_nanoseconds)

/// Answered once all that the guest has written is on its disk. It has no fields.
inline constexpr std::string_view sync_op = "sync";

/// Has no fields. Stops every process but the agent until the next Hello has reseeded the kernel,
/// so that copies of the guest never draw the same randomness. Then it syncs the disk.
inline constexpr std::string_view freeze_op = "freeze";

inline constexpr std::uint64_t disk_block_bytes = 4096;
/// The most ranges in one BlockRanges, so that the answer fits a frame.
inline constexpr std::size_t block_ranges_listed_max = 2048;

/// A part of a list of the disk's blocks. To get the next, ask again from the end of its last
/// range.
struct BlockRanges {
  bool is_known = false;  ///< Otherwise the agent cannot tell, and lists nothing.
  std::vector<std::pair<std::uint64_t, std::uint64_t>> ranges;  ///< First and count, ascending.
  bool has_more = false;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(BlockRanges, is_known, ranges, has_more)

/// Answered with BlockRanges: at least the blocks that were written, discarded or listed as free
/// since the request that began the epoch `since`. With `from` 0 it begins the epoch `next`, also
/// if it cannot tell. The agent knows the newest epoch, and the `since` of the request that began
/// it, as the host may have failed to keep that answer.
struct DiskWrites {
  static constexpr std::string_view op = "disk_writes";
  std::string since;
  std::string next;
  std::uint64_t from = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(DiskWrites, since, next, from)

/// Freezes the disk's filesystem, and is answered with BlockRanges: blocks that it does not use.
/// The host may zero them until it sends ThawDisk or Hello, and nothing else thaws the filesystem.
struct FreeBlocks {
  static constexpr std::string_view op = "free_blocks";
  std::uint64_t from = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(FreeBlocks, from)

struct ThawDisk {
  static constexpr std::string_view op = "thaw_disk";
  /// The agent then zeroes up to this much free memory, where deleted files may still be cached.
  std::uint64_t scrub_bytes = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(ThawDisk, scrub_bytes)

/// Starts a process unless it is known already, and follows its output from `offset`, which counts
/// the bytes of both channels and also acts as credit. The stream carries one Started notice, then
/// data, and ends with Exit. It replaces any other stream that follows the process.
struct Run {
  static constexpr std::string_view op = "run";
  std::string process;
  std::uint64_t offset = 0;
  std::vector<std::string> argv;  ///< If empty, only follows a known process.
  std::map<std::string, std::string> env;
  std::string user;  ///< If empty, root.
  std::string cwd;   ///< If empty or relative, from the image's workdir or the user's home.
  std::int64_t timeout_ms = 0;  ///< 0 means no timeout.
  bool input_open = false;      ///< Otherwise standard input is at its end.
  int columns = 0;              ///< With these, all three streams are a terminal of this size.
  int rows = 0;
  /// As under E2B's agent: the command lasts until its output is closed too, a timeout kills only
  /// the main process, and a relative `cwd` or `~` starts from the user's home.
  bool as_envd = false;
  /// If descendants still hold the output at the end, the agent keeps what they write for the host.
  bool keeps_late_output = false;
  /// Whether this stream also gets that late output, and the Exit only once it is closed. Other
  /// streams end with the output that came before the exit.
  bool follows_late_output = false;
  bool is_recorded = false;
  bool records_input = false;       ///< The record gets the text of its input too.
  std::vector<std::string> masked;  ///< The variables whose values the record must not have.
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Run, process, offset, argv, env, user, cwd,
                                                timeout_ms, input_open, columns, rows, as_envd,
                                                keeps_late_output, follows_late_output, is_recorded,
                                                records_input, masked)

/// The Run requests that start a template's services, as a JSON array. It is written to the disk of
/// a base snapshot, so only a sandbox's later boots find it.
inline constexpr const char* service_list_path = "/.airlock-services.json";

struct Started {
  int pid = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Started, pid)

struct Exit {
  int code = 0;    ///< Meaningful if `signal` is 0.
  int signal = 0;  ///< The signal that ended the main process.
  bool timed_out = false;
  bool out_of_memory = false;    ///< The kernel killed one of the command's processes for memory.
  bool has_late_output = false;  ///< More may come: follow it, or send Forget.
  bool has_usage = false;        ///< The next two are set. 0.1.0's agent sends none.
  std::uint64_t cpu_microseconds = 0;
  std::uint64_t peak_memory_bytes = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Exit, code, signal, timed_out, out_of_memory,
                                                has_late_output, has_usage, cpu_microseconds,
                                                peak_memory_bytes)

/// The bytes after the request are the process's input from `offset` on; those that it already has
/// are skipped. Each incarnation counts from 0. Answered once all are in the pipe. Refused with
/// `conflict` if they leave a gap, if the input is closed, or if another Input for the process
/// still waits.
struct Input {
  static constexpr std::string_view op = "input";
  std::string process;
  std::uint64_t offset = 0;
  bool close = false;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Input, process, offset, close)

/// Signals a process. Does nothing if it has ended, or if `serial` is not above its last one in
/// this incarnation. But descendants that hold its late output can still be killed.
struct Signal {
  static constexpr std::string_view op = "signal";
  std::string process;
  std::uint64_t serial = 0;
  int signal = 0;
  bool descendants = false;  ///< Kill the command's whole cgroup. Only with SIGKILL.
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Signal, process, serial, signal, descendants)

/// The process's end is durable on the host, so the agent may drop its record. Always succeeds.
struct Forget {
  static constexpr std::string_view op = "forget";
  std::string process;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Forget, process)

/// Has no fields, and is answered with Processes: those that have started and are not forgotten.
inline constexpr std::string_view processes_op = "processes";
/// By process id: the pid, and the offset of the oldest output that the agent still has.
using Processes = std::map<std::string, std::pair<int, std::uint64_t>>;
/// The most entries in Processes, so that the answer fits a frame.
inline constexpr std::size_t processes_listed_max = 800;

/// Opens a pipe to the tool named by the field `tool`, run as `user`. Other fields are the tool's.
inline constexpr std::string_view tool_op = "tool";

/// Has no fields, and is answered with Usage.
inline constexpr std::string_view usage_op = "usage";
struct Usage {
  std::uint64_t memory_bytes = 0;
  std::uint64_t tasks = 0;
  std::uint64_t tasks_max = 0;
  std::uint64_t cpu_microseconds = 0;
  std::uint64_t memory_total_bytes = 0;
  std::uint64_t cache_bytes = 0;
  std::uint64_t disk_bytes = 0;
  std::uint64_t disk_total_bytes = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Usage, memory_bytes, tasks, tasks_max,
                                                cpu_microseconds, memory_total_bytes, cache_bytes,
                                                disk_bytes, disk_total_bytes)

}  // namespace airlock::protocol
