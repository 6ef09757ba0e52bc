#include "guest/agent/command.hpp"

#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "guest/agent/refusal.hpp"

namespace airlock::guest {
namespace {

constexpr std::chrono::milliseconds descendant_poll_interval{10};
constexpr int descendant_polls_max = 200;
// A single poll can miss work that is passing from one process to another.
constexpr int idle_polls_needed = 2;
// Bounds ended commands with open output, so that they never fill the table of commands.
constexpr std::size_t late_commands_max = 256;

Clock::time_point deadline_after(std::chrono::milliseconds timeout) {
  constexpr std::chrono::years beyond_the_clock{100};
  return timeout.count() == 0 || timeout > beyond_the_clock ? never : Clock::now() + timeout;
}

}  // namespace

Command::Command(CommandContext& context, const protocol::Run& run)
    : context_(context),
      buffer_(context.output_budget),
      output_(context.loop, buffer_),
      input_(context.loop, context.link, context.input_budget,
             [this](std::string_view bytes) { context_.recorder.note_input(source_, bytes); }),
      as_envd_(run.as_envd),
      awaits_output_(run.as_envd && run.columns == 0),
      keeps_late_output_(run.keeps_late_output && run.columns == 0) {
  Invocation invocation = resolve_invocation(run);
  writer_ = {run.process, invocation.account.user};
  std::array<Descriptor, 3> pipes;
  std::array<int, 3> streams{};
  if (run.columns != 0 || run.rows != 0) {
    terminal_.emplace(invocation.account, run.columns, run.rows);
    input_.open_terminal(terminal_->outer_end());
    output_.open_terminal(terminal_->outer_end());
    streams.fill(terminal_->inner_end().number());
  } else {
    pipes = {run.input_open ? input_.open() : Descriptor(), output_.open(protocol::Channel::out),
             output_.open(protocol::Channel::err)};
    streams = {(run.input_open ? pipes[0] : context.empty_input).number(), pipes[1].number(),
               pipes[2].number()};
  }
  // All that can fail comes before the child starts, so that no process runs without a record.
  spawn_ = std::make_unique<Spawn>(std::move(invocation), streams);
  Pipe outcome = open_pipe();  // Nothing is written to it. It ends when the child execs or dies.
  spawn_outcome_ = std::move(outcome.reader);
  spawn_watch_.emplace(context.loop, spawn_outcome_, EPOLLHUP, [this] { settle_spawn(); });
  cgroup_ = context.cgroups.take();
  try {
    source_ = context.recorder.expect_command(run);
    pid_ = spawn_->start(cgroup_->folder());
  } catch (const std::exception&) {
    context.recorder.note_end(source_);
    context.cgroups.retire(std::move(cgroup_));
    throw;
  }
  deadline_ = deadline_after(std::chrono::milliseconds(run.timeout_ms));
}

void Command::settle_spawn() {
  if (auto refusal = spawn_->failure()) {
    dismiss_follower(std::move(*refusal));
    forget();
  }
  spawn_watch_.reset();
  spawn_outcome_.close();
  spawn_.reset();
}

void Command::follow(StreamId stream, const protocol::Run& request) {
  const std::uint64_t offset = request.offset;
  if (offset < buffer_.credited() || offset > buffer_.end()) {
    throw Refused("invalid", "the offset must be from " + std::to_string(buffer_.credited()) +
                                 " to " + std::to_string(buffer_.end()));
  }
  dismiss_follower({"conflict", "another stream now follows the process"});
  buffer_.credit(offset);
  follower_ = Follower{stream, offset, request.follows_late_output};
}

void Command::dismiss_follower(protocol::Refusal refusal) {
  if (follower_) context_.link.refuse(follower_->stream, std::move(refusal));
  follower_.reset();
}

void Command::credit(std::uint64_t offset) { buffer_.credit(std::min(offset, follower_->sent)); }

void Command::cancel(StreamId stream) {
  if (is_followed_by(stream)) follower_.reset();
  if (input_.waits_on(stream)) input_.drop_stream();
}

void Command::drop_streams() {
  follower_.reset();
  input_.drop_stream();
}

void Command::begin_incarnation() {
  signal_serial_ = 0;
  input_.restart_count();
}

void Command::resize(int columns, int rows) {
  if (terminal_) terminal_->resize(columns, rows);
}

void Command::close_streams() {
  output_.finish(context_.late_output, writer_);
  input_.close();
  terminal_.reset();
}

void Command::signal(const protocol::Signal& request) {
  if (request.signal < 1 || request.signal >= NSIG) {
    throw Refused("invalid", "there is no signal " + std::to_string(request.signal));
  }
  if (request.descendants && request.signal != SIGKILL) {
    throw Refused("invalid", "only SIGKILL can be sent to descendants");
  }
  if (is_late_ && request.descendants) {
    cgroup_->kill();
    return end_late_output();
  }
  if (request.serial <= signal_serial_) return;
  signal_serial_ = request.serial;
  awaits_output_ = false;
  if (wait_status_) return;
  if (request.descendants) return kill_all();
  check(kill(pid_, request.signal), "signal the process");
}

void Command::kill_all() {
  killed_all_ = true;
  deadline_ = never;
  cgroup_->kill();
  kill(pid_, SIGKILL);  // It may have left the cgroup.
}

void Command::time_out() {
  timed_out_ = true;
  awaits_output_ = false;
  if (!as_envd_) return kill_all();
  deadline_ = never;
  if (!wait_status_) kill(pid_, SIGKILL);
}

void Command::forget() {
  forgotten_ = true;
  dismiss_follower({"unknown_process", "the process was forgotten"});
  close_streams();
  buffer_.credit(buffer_.end());
}

void Command::on_reaped(int wait_status) {
  wait_status_ = wait_status;
  if (!awaits_output_) deadline_ = never;
  if (spawn_outcome_.is_open()) settle_spawn();
}

void Command::advance() {
  if (is_late_) return output_.is_open() ? output_.resume() : end_late_output();
  if (exit_) return;
  if (deadline_ != never && Clock::now() >= deadline_) time_out();
  if (wait_status_ && !awaits_descendants()) return end();
  output_.resume();
}

// A filter such as `tee` may still be passing on what the main process wrote. So the end waits
// while descendants that hold the output are at work, and not for those that sleep.
bool Command::awaits_descendants() {
  if (killed_all_) return !cgroup_->is_empty();
  if (as_envd_) return awaits_output_ && output_.is_open();
  if (terminal_) return false;
  const CommandOutput::PipeState pipes = output_.pipe_state();
  if (!pipes.has_writers) return false;
  if (Clock::now() < next_poll_) return true;
  idle_polls_ = pipes.has_bytes || cgroup_->is_busy() ? 0 : idle_polls_ + 1;
  next_poll_ = Clock::now() + descendant_poll_interval;
  return ++polls_ < descendant_polls_max && idle_polls_ < idle_polls_needed;
}

void Command::end() {
  const int status = *wait_status_;
  deadline_ = never;
  is_late_ = keeps_late_output_ && !killed_all_ && context_.late_commands < late_commands_max &&
             output_.pipe_state().has_writers;
  if (is_late_) {
    ++context_.late_commands;
    output_.drain();
    output_.resume();
    input_.close();
  } else {
    close_streams();
  }
  exit_offset_ = buffer_.end();
  context_.recorder.note_end(source_);
  exit_ = protocol::Exit{.code = WIFEXITED(status) ? WEXITSTATUS(status) : 0,
                         .signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0,
                         .timed_out = timed_out_,
                         .out_of_memory = cgroup_->saw_out_of_memory_kill(),
                         .has_late_output = is_late_};
  cgroup_->add_usage_to(*exit_);
  if (!is_late_) context_.cgroups.retire(std::move(cgroup_));
}

void Command::end_late_output() {
  is_late_ = false;
  --context_.late_commands;
  close_streams();
  context_.cgroups.retire(std::move(cgroup_));
}

bool Command::send_next() {
  if (!follower_ || spawn_outcome_.is_open()) return false;
  if (!follower_->knows_pid) {
    context_.link.send_notice(follower_->stream, protocol::Started{pid_});
    follower_->knows_pid = true;
    return true;
  }
  const bool wants_late = follower_->wants_late_output;
  const std::uint64_t limit = exit_ && !wants_late ? exit_offset_ : buffer_.end();
  if (follower_->sent < limit) {
    const auto piece = buffer_.piece_at(follower_->sent);
    const std::string_view bytes = piece.bytes.substr(0, limit - follower_->sent);
    if (bytes.empty()) return false;
    context_.link.send_data(follower_->stream, piece.channel, bytes);
    follower_->sent += bytes.size();
    return true;
  }
  if (!exit_ || (wants_late && is_late_)) return false;
  protocol::Exit exit = *exit_;
  if (wants_late) exit.has_late_output = exit.has_usage = false;
  context_.link.succeed(follower_->stream, exit);
  follower_.reset();
  return true;
}

}  // namespace airlock::guest
