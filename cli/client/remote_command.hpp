#pragma once

#include "cli/client/api_client.hpp"
#include "cli/flags/options.hpp"

namespace airlock::cli {

/// Variables from `NAME=VALUE`, or from `NAME` for this process's own value.
Json environment_from_flags(const std::vector<std::string>& settings);

/// The body of the native API's request for a command.
Json command_request(const RunOptions& options);

/// The program or its folder is missing or forbidden.
struct CannotStart : Failure {
  using Failure::Failure;
  /// 126 or 127, as in a shell.
  [[nodiscard]] int exit_status() const;
};

/// The reader of this process's output has gone.
struct OutputClosed {};

/// Writes all of the bytes. Throws OutputClosed, or Stopped.
void write_output(int descriptor, std::string_view bytes, const StopSignal& stop);

/// The same for a `stdout` or `stderr` event, to that channel of this process. Others are ignored.
void write_output_event(const Json& event, const StopSignal& stop);

/// A command that has been started in a sandbox. Its calls wait silently while the sandbox is
/// paused or suspended, so a caller that has a user to tell keeps a SleepNotice.
class RemoteCommand {
 public:
  enum class Input { open, closed };

  /// `request` is the body of the native API's request. Throws CannotStart, or another Failure. If
  /// `stop` is raised, this and other calls throw Stopped.
  RemoteCommand(const Endpoint& server, const StopSignal& stop, const std::string& sandbox,
                Json request, Input input);

  [[nodiscard]] const std::string& session() const { return session_; }

  /// Sends all of the input and closes it, unless the command ends first.
  void feed(std::string_view bytes);
  /// Hands over the stream's events, across outages, and returns the one for the exit.
  Json follow(const std::function<void(const Json&)>& handle);
  /// Connects the command to this process's input and output. Returns the status to exit with.
  int pass_through();
  /// After pass_through(), the id of the session that holds what the command's descendants print
  /// after its exit. Empty if there is none.
  [[nodiscard]] const std::string& late_session() const { return late_session_; }
  /// Kills the command and its descendants, even after `stop`. A failure is printed, not thrown.
  void kill() const;

 private:
  [[nodiscard]] std::string process_path() const;

  Endpoint server_;
  const StopSignal& stop_;
  ApiClient client_;
  std::string sandbox_;
  std::string session_;
  std::string late_session_;
  Input input_;
};

/// Runs a command in a sandbox with this process's input and output, and returns the status that
/// this process should exit with. The caller is expected to delete the sandbox afterwards.
int run_remote_command(const Endpoint& server, const std::string& sandbox, Json request);

}  // namespace airlock::cli
