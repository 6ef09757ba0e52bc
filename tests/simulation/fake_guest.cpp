#include "tests/simulation/fake_guest.hpp"

#include "events/ids.hpp"
#include "guest/protocol/calls.hpp"
#include "guest/protocol/interaction.hpp"
#include "tests/simulation/fake_append.hpp"

namespace airlock::simulation {
namespace {

constexpr std::uint64_t credit_window_bytes = 16;

class FakeStream final : public ProcessStream {
 public:
  FakeStream(Wire wire, protocol::Run request)
      : wire_(std::move(wire)), request_(std::move(request)), sent_(request_.offset) {}

  Task<int> started() override {
    co_await wire_.travel();
    if (!wire_.vm->memory.processes.contains(request_.process)) start();
    wire_.site.world.require(sent_ >= process().credited, "credit only for stored output",
                             request_.process);
    process().credited = sent_;
    co_await wire_.travel();
    is_over_at_once_ = process().length == 0 && !request_.follows_late_output;
    co_return process().pid;
  }

  [[nodiscard]] bool has_only_exit() const override { return is_over_at_once_; }

  Task<ProcessProgress> next() override {
    co_await wire_.travel(Duration(process().pace_ms));
    const std::uint64_t late = request_.keeps_late_output ? late_length_after(process().length) : 0;
    const std::uint64_t limit =
        std::max(sent_, process().length + (request_.follows_late_output ? late : 0));
    const std::uint64_t end =
        std::min({limit, process().credited + credit_window_bytes,
                  sent_ + 1 + wire_.site.world.dice.below(credit_window_bytes)});
    ProcessProgress progress;
    if (end > sent_) progress.chunks = {{Channel::out, printed_by(request_.process, sent_, end)}};
    sent_ = end;
    if (sent_ == limit) {
      progress.exit = protocol::Exit{.has_late_output = late > 0 && !request_.follows_late_output};
    }
    co_return progress;
  }

  void acknowledge(std::uint64_t offset) override {
    if (wire_.is_open()) process().credited = offset;
  }

 private:
  GuestProcess& process() { return wire_.vm->memory.processes.at(request_.process); }

  void start() {
    World& world = wire_.site.world;
    const std::vector<std::string>& argv = request_.argv;
    if (argv.empty() || sent_ > 0) throw Failure(Errc::conflict, "no such process");
    GuestProcess begun{.pid = static_cast<int>(world.dice.below(30000)) + 2};
    if (argv.size() > 1) {  // Otherwise it only warms up a VM of the pool.
      world.trace("run", request_.process);
      world.require(wire_.history.commands_run.insert(request_.process).second,
                    "no command runs twice", request_.process);
      for (const std::string& name : std::span(argv).subspan(2)) {
        world.require(request_.env.contains(name), "a command gets its variables",
                      request_.process);
      }
      begun.length = std::stoull(argv[0]);
      begun.pace_ms = std::stoll(argv[1]);
      wire_.files.latest = wire_.vm->disk->last_writer = request_.process;
    }
    wire_.vm->memory.mark.got_work = true;
    wire_.vm->memory.processes[request_.process] = begun;
  }

  Wire wire_;
  protocol::Run request_;
  std::uint64_t sent_;
  bool is_over_at_once_ = false;
};

class FakeGuest final : public Guest {
 public:
  explicit FakeGuest(Wire wire) : wire_(std::move(wire)) {}
  FakeGuest(const FakeGuest&) = delete;
  // NOLINTNEXTLINE(bugprone-exception-escape): cancelling a timer does not fail.
  ~FakeGuest() override { wire_.cut(); }

  std::unique_ptr<ProcessStream> run(const protocol::Run& request) override {
    ++work_;
    return std::make_unique<FakeStream>(wire_, request);
  }

  Task<Json> call(std::string_view op, Json fields, std::string attachment) override {
    co_await wire_.travel();
    Json answer = serve(op, fields, attachment);
    co_await wire_.travel();
    co_return answer;
  }

  std::unique_ptr<GuestPipe> open_pipe(std::string_view op, Json fields) override {
    ++work_;
    if (op == protocol::tool_op) return open_append(wire_, fields);
    throw Failure(Errc::failed_precondition, "the simulated guest has no ports");
  }

  [[nodiscard]] bool keeps_calls() const override { return !wire_.history.has_old_agents; }
  [[nodiscard]] std::uint64_t work_count() const override { return work_; }

  void close() override { wire_.cut(); }
  [[nodiscard]] bool is_open() const override { return wire_.is_open(); }

  Task<std::optional<std::string>> closed() override {
    co_await wire_.site.changed->until([this] { return !is_open(); });
    co_return std::nullopt;
  }

 private:
  Json serve(std::string_view op, const Json& fields, const std::string& attachment) {
    GuestMemory& memory = wire_.vm->memory;
    if (op == protocol::InputLength::op) {
      const GuestProcess& process = process_named_in(fields);
      return process.input.size() - process.input_start;
    }
    if (op == protocol::MarkStep::op) {
      const auto request = fields.get<protocol::MarkStep>();
      for (const std::string& process : request.forget) memory.processes.erase(process);
      const bool is_new = !request.snapshot.empty() && request.snapshot != memory.mark.snapshot;
      return is_new ? std::exchange(memory.mark, {request.snapshot}) : memory.mark;
    }
    if (op == protocol::Input::op) take_line(fields, attachment);
    if (op == protocol::Forget::op) memory.processes.erase(fields.at("process").get<std::string>());
    if (op == protocol::EndCall::op) {
      memory.change_results.erase(fields.get<protocol::EndCall>().recorded);
    }
    protocol::Processes listed;
    if (op == protocol::processes_op) {
      for (const auto& [name, one] : memory.processes) listed[name] = {one.pid, one.credited};
    }
    return listed;
  }

  GuestProcess& process_named_in(const Json& fields) {
    auto& processes = wire_.vm->memory.processes;
    const auto found = processes.find(fields.at("process").get<std::string>());
    if (found == processes.end()) throw Failure(Errc::conflict, "no such process");
    return found->second;
  }

  void take_line(const Json& fields, const std::string& line) {
    GuestProcess& process = process_named_in(fields);
    const std::uint64_t offset = process.input_start + fields.get<protocol::Input>().offset;
    if (offset > process.input.size()) throw Failure(Errc::conflict, "the input has a gap");
    if (offset < process.input.size()) return wire_.site.world.note("repeated input is skipped");
    wire_.site.world.require(process.input.find(line) == std::string::npos,
                             "no input arrives twice", line);
    wire_.vm->memory.mark.got_work = true;
    process.input += line;
    wire_.history.lines_typed.insert(line);
    // Sooner than by chance, since a process reads input for only a short while.
    if (wire_.site.world.fault_rarity != 0 && wire_.site.world.dice.one_in(3)) wire_.cut();
  }

  Wire wire_;
  std::uint64_t work_ = 0;
};

}  // namespace

std::string printed_by(const std::string& process, std::uint64_t from, std::uint64_t to) {
  std::string bytes;
  for (; from < to; ++from) bytes += static_cast<char>(process[from % process.size()] + from);
  return bytes;
}

void GuestHistory::rewind(const std::string& sandbox) {
  std::erase_if(commands_run, [&](const std::string& process) {
    return routing_key(process) == routing_key(sandbox);
  });
  for (auto& [incarnation, files] : files_by_incarnation) {
    if (files.sandbox == sandbox) files.may_go_back = true;
  }
}

std::shared_ptr<Guest> link_to(Site& site, GuestHistory& history, std::shared_ptr<Vm> vm,
                               const std::string& incarnation) {
  const std::string& found = vm->disk->last_writer;
  history.files_at_birth.emplace(vm->sandbox, found);
  GuestHistory::Files& files =
      history.files_by_incarnation.insert({incarnation, {vm->sandbox, found, found}}).first->second;
  if (std::exchange(files.may_go_back, false)) files.latest = found;
  site.world.require(files.latest == found, "an incarnation keeps its files", incarnation);
  if (std::exchange(vm->memory.incarnation, incarnation) != incarnation) {
    for (auto& [name, process] : vm->memory.processes) process.input_start = process.input.size();
  }
  if (!vm->memory.processes.empty()) vm->memory.mark.had_processes = true;
  const std::uint64_t number = ++vm->link;
  site.notify();
  return std::make_shared<FakeGuest>(Wire{site, history, std::move(vm), number, files});
}

}  // namespace airlock::simulation
