#pragma once

#include <sys/types.h>

#include <array>
#include <optional>

#include "guest/agent/invocation.hpp"
#include "guest/agent/posix.hpp"

namespace airlock::guest {

/// Starts one child process. Until its exec the child runs in the agent's memory, which saves
/// copying page tables and pages, so this object must live until the child has exec'd or died.
class Spawn {
 public:
  /// `standard_streams` become the child's descriptors 0 to 2. If they are a terminal, it becomes
  /// the controlling one.
  Spawn(Invocation invocation, std::array<int, 3> standard_streams);
  Spawn(const Spawn&) = delete;
  Spawn& operator=(const Spawn&) = delete;

  /// Starts the child in `cgroup`, and returns its pid without waiting for the exec, which can take
  /// long. The child's copies of the agent's descriptors close when it execs or dies.
  pid_t start(const Descriptor& cgroup);

  /// Why the program did not start, if so. Requires that the child has exec'd or ended.
  std::optional<protocol::Refusal> failure() const;

 private:
  enum class Step { settings, directory, search, execution };

  static void run_child(Spawn* spawn);
  bool succeeds(long result, const char* action);
  bool take_settings();
  void execute_program();

  Invocation invocation_;
  std::array<int, 3> standard_streams_;
  std::vector<char*> arguments_;
  std::vector<char*> environment_;
  bool searches_;
  // How far the child got.
  Step step_ = Step::settings;
  const char* action_ = "";
  int error_ = 0;
  alignas(16) std::array<char, 4096> stack_;
};

}  // namespace airlock::guest
