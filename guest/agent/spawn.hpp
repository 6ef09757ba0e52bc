#pragma once

#include <sys/types.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <optional>
#include <vector>

#include "guest/agent/invocation.hpp"
#include "guest/agent/posix.hpp"

namespace airlock::guest {

/// A new process on its way to exec.
///
/// As with vfork, it runs in the agent's memory, which saves copying page tables. Unlike with vfork
/// the agent runs on, since the child can be stopped, or wait long for memory or a file system.
/// This object holds the child's stack: keep it until the child has exec'd or died. Either closes
/// the child's copies of the agent's descriptors, so a pipe can tell when.
class Spawn {
 public:
  /// `standard_streams` become descriptors 0 to 2, and may be closed once this returns.
  Spawn(Invocation invocation, std::array<int, 3> standard_streams, const Descriptor& cgroup);

  pid_t pid() const { return pid_; }
  /// Why the program did not start, if so. Valid after the exec or death.
  std::optional<protocol::Refusal> failure() const;

 private:
  enum class Step { prepare, enter_directory, find_program, execute };

  [[noreturn]] static void run_child(Spawn* spawn);
  void require(Step step, long result);
  [[noreturn]] void execute_program();
  [[noreturn]] void give_up(Step step, long result);

  Invocation invocation_;
  std::array<int, 3> standard_streams_;
  std::vector<char*> arguments_;
  std::vector<char*> environment_;
  pid_t pid_ = 0;
  std::atomic<Step> failed_step_ = Step::prepare;
  std::atomic<int> error_ = 0;
  alignas(16) std::array<std::byte, 4096> stack_;
};

}  // namespace airlock::guest
