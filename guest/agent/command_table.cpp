#include "guest/agent/command_table.hpp"

#include <fcntl.h>
#include <malloc.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "guest/agent/refusal.hpp"

namespace airlock::guest {
namespace {

constexpr std::size_t commands_max = 1024;
constexpr std::size_t process_id_bytes_max = 256;

MemoryBudget sixteenth_of_memory() {
  const auto total = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  return {.limit = total / 16};
}

Descriptor open_child_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGCHLD);
  check(sigprocmask(SIG_BLOCK, &signals, nullptr), "block SIGCHLD");
  return Descriptor(check(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK), "receive SIGCHLD"));
}

[[noreturn]] void refuse_unknown_process(const std::string& process) {
  throw Refused("unknown_process", "the guest knows no process " + in_quotes(process));
}

}  // namespace

CommandTable::CommandTable(EventLoop& loop, Link& link, Cgroups& cgroups, Recorder& recorder)
    : context_{.loop = loop,
               .link = link,
               .cgroups = cgroups,
               .recorder = recorder,
               .late_output = LateOutput(loop, sixteenth_of_memory().limit / 2),
               .empty_input =
                   Descriptor(check(open("/dev/null", O_RDONLY | O_CLOEXEC), "open", "/dev/null")),
               .input_budget = sixteenth_of_memory(),
               .output_budget = sixteenth_of_memory()},
      child_signals_(open_child_signals()),
      child_watch_(loop, child_signals_, EPOLLIN, [this] { reap_children(); }) {}

Command* CommandTable::find(const std::string& process) {
  for (Entry& entry : entries_) {
    if (entry.process == process && !entry.command.is_forgotten()) return &entry.command;
  }
  return nullptr;
}

Command& CommandTable::require(const std::string& process) {
  Command* command = find(process);
  if (command == nullptr) refuse_unknown_process(process);
  return *command;
}

Command& CommandTable::start(const protocol::Run& request) {
  // With an offset past 0 the host has seen the process run, so it must not start again.
  if (request.argv.empty() || request.offset > 0) refuse_unknown_process(request.process);
  if (request.process.empty() || request.process.size() > process_id_bytes_max) {
    throw Refused("invalid", "the process id is empty or too long");
  }
  if (entries_.size() >= commands_max) {
    throw Refused("exhausted", "the sandbox has " + std::to_string(commands_max) +
                                   " commands already; end some first");
  }
  // The budget can be exceeded, since what a pipe holds when its command ends is always kept.
  if (context_.output_budget.used > 3 * context_.output_budget.limit) {
    throw Refused("exhausted", "too much output of earlier commands is waiting to be stored");
  }
  return entries_.emplace_back(context_, request).command;
}

void CommandTable::run(StreamId stream, const protocol::Run& request) {
  Command* known = find(request.process);
  (known != nullptr ? *known : start(request)).follow(stream, request);
}

void CommandTable::input(StreamId stream, const protocol::Input& request, std::string_view bytes) {
  require(request.process).input().accept(stream, request, bytes);
}

std::uint64_t CommandTable::input_length(const protocol::InputLength& request) {
  return require(request.process).input().delivered();
}

void CommandTable::resize(const protocol::Resize& request) {
  if (Command* command = find(request.process)) command->resize(request.columns, request.rows);
}

void CommandTable::signal(const protocol::Signal& request) {
  require(request.process).signal(request);
}

void CommandTable::forget(const protocol::Forget& request) {
  if (Command* command = find(request.process)) command->forget();
}

void CommandTable::credit(StreamId stream, std::uint64_t offset) {
  for (Entry& entry : entries_) {
    if (entry.command.is_followed_by(stream)) return entry.command.credit(offset);
  }
}

void CommandTable::cancel(StreamId stream) {
  for (Entry& entry : entries_) entry.command.cancel(stream);
}

void CommandTable::drop_streams() {
  for (Entry& entry : entries_) entry.command.drop_streams();
}

// Orphans come to the agent too, and match no entry.
void CommandTable::reap_children() {
  signalfd_siginfo notice;
  if (read(child_signals_.number(), &notice, sizeof notice) < 0) return;
  // A fork bomb can make orphans as fast as they are reaped, so the rest waits for the next turn.
  for (int left = 256; left > 0; --left) {
    int status = 0;
    const pid_t pid = waitpid(-1, &status, WNOHANG | __WALL);
    if (pid <= 0) return;
    for (Entry& entry : entries_) {
      if (entry.command.awaits_child(pid)) entry.command.on_reaped(status);
    }
  }
  kill(getpid(), SIGCHLD);
}

Clock::time_point CommandTable::advance() {
  Clock::time_point deadline = never;
  for (Entry& entry : entries_) {
    entry.command.advance();
    deadline = std::min(deadline, entry.command.deadline());
  }
  entries_.remove_if(
      [](const Entry& entry) { return entry.command.is_forgotten() && entry.command.has_ended(); });
  return_spare_memory();
  return deadline;
}

// Trims the heap after a flood. The allocator keeps free memory below a live block, and that can be
// a tenth of a small guest.
void CommandTable::return_spare_memory() {
  if (context_.output_budget.is_spent() || context_.input_budget.is_spent()) was_flooded_ = true;
  const std::size_t held = context_.output_budget.used + context_.input_budget.used;
  if (!was_flooded_ || held > context_.output_budget.limit / 16) return;
  was_flooded_ = false;
  malloc_trim(0);
}

void CommandTable::send_frames() {
  for (std::size_t idle = 0; idle < entries_.size() && context_.link.wants_data();) {
    idle = entries_.front().command.send_next() ? 0 : idle + 1;
    entries_.splice(entries_.end(), entries_, entries_.begin());
  }
}

void CommandTable::begin_incarnation() {
  for (Entry& entry : entries_) entry.command.begin_incarnation();
}

protocol::Processes CommandTable::list() const {
  protocol::Processes processes;
  for (const auto& [process, command] : entries_) {
    if (command.is_forgotten() || processes.size() == protocol::processes_listed_max) continue;
    processes[process] = {command.pid(), command.oldest_offset()};
  }
  return processes;
}

}  // namespace airlock::guest
