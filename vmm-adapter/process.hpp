#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/async.hpp"
#include "base/files.hpp"

namespace airlock {

struct ProcessSpec {
  Path program;
  std::vector<std::string> argv;
  Path folder;
  /// As NAME=value, in place of the server's own.
  std::optional<std::vector<std::string>> environment;
  /// Become the child's descriptors 1, 2, 3 and so on. It gets no others, and no input.
  std::vector<int> descriptors;
  /// A file that the child writes its pid and start time to, for Process::find(). Until it execs,
  /// the child shares the server's lock on the data directory, so no later server can miss it.
  std::optional<Path> record;
  /// The signal that the child gets when the server ends. With 0, it outlives the server.
  int signal_when_orphaned = 0;
  /// CLONE_NEW… flags. In a new user namespace the server's user is root.
  int namespaces = 0;
  /// The open folder of a v2 cgroup to start in, since joining one later takes a global lock.
  int cgroup = -1;
};

/// A process of the host, in a session of its own. It is held by descriptor, so a pid that has been
/// used again is never mistaken for it.
class Process {
 public:
  /// Starts a child process. This and find() may wait for the disk.
  static Process start(const ProcessSpec& spec);
  /// The process that wrote `record`, if one with its pid, start time and host boot still exists.
  static std::optional<Process> find(const Path& record);
  /// The pid and start time of the process that wrote `record`, even if it has ended.
  static std::optional<std::string> name_in(const Path& record);

  /// Runs `work` in the process's `namespaces` (CLONE_NEW… flags), and starts no program. `work`
  /// shares the caller's memory and descriptors, but may only make system calls. If it returns
  /// false, this throws for its errno. `action` completes "cannot …".
  void run_inside(int namespaces, const std::string& action,
                  const std::function<bool()>& work) const;

  void signal(int number) const;
  void signal_group(int number) const;

  /// Waits for the process to end. Returns its status as a shell would, or nullopt unless this
  /// server started the process and is reaping it now.
  [[nodiscard]] Task<std::optional<int>> ended() const;

  /// Blocks until a child ends, and returns its status. Kills the child after 10 seconds.
  [[nodiscard]] std::optional<int> wait_briefly() const;

  [[nodiscard]] bool has_ended() const;
  [[nodiscard]] int descriptor() const { return handle_.get(); }
  [[nodiscard]] int pid() const { return pid_; }

 private:
  Process(int pid, Descriptor handle) : pid_(pid), handle_(std::move(handle)) {}

  int pid_;
  Descriptor handle_;
};

/// Looks on PATH, and then where Debian keeps administrators' programs.
std::optional<Path> find_program(const std::string& name);

/// A file in memory, for what a child prints.
class CapturedOutput {
 public:
  CapturedOutput();
  [[nodiscard]] int get() const { return file_.get(); }
  [[nodiscard]] std::string text() const;

 private:
  Descriptor file_;
};

/// Runs `program` with `flag`, and returns the version number that it prints. Blocks.
std::string version_of(const Path& program, const char* flag = "--version");

}  // namespace airlock
