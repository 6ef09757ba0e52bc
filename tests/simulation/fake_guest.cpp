#include "tests/simulation/fake_guest.hpp"

#include "events/ids.hpp"

namespace airlock::simulation {
namespace {

constexpr std::uint64_t credit_window_bytes = 16;

struct Wire {
  Site& site;
  GuestHistory& history;
  std::shared_ptr<Vm> vm;
  std::uint64_t number;
  GuestHistory::Files& files;

  [[nodiscard]] bool is_open() const { return vm->alive && vm->link == number; }

  void cut() const {
    if (is_open()) ++vm->link;
    site.notify();
  }

  /// One frame's way, on which the link can be lost.
  [[nodiscard]] Task<void> travel(Duration delay = 1ms) const {
    bool arrived = false;
    const Alarm alarm = site.after(delay, [&] {
      arrived = true;
      site.notify();
    });
    if (site.world.strikes("a link is cut")) cut();
    co_await site.changed->until([&] { return (arrived && !site.is_frozen) || !is_open(); });
    if (!is_open()) throw Failure(Errc::link_lost, "the link is closed");
  }
};

class FakeStream final : public ProcessStream {
 public:
  FakeStream(Wire wire, protocol::Run request)
      : wire_(std::move(wire)), request_(std::move(request)), sent_(request_.offset) {}

  Task<int> started() override {
    co_await wire_.travel();
    if (!wire_.vm->memory.contains(request_.process)) start();
    wire_.site.world.require(sent_ >= process().credited, "credit only for stored output",
                             request_.process);
    process().credited = sent_;
    co_await wire_.travel();
    co_return process().pid;
  }

  Task<ProcessProgress> next() override {
    co_await wire_.travel(Duration(process().pace_ms));
    const std::uint64_t end =
        std::min({process().length, process().credited + credit_window_bytes,
                  sent_ + 1 + wire_.site.world.dice.below(credit_window_bytes)});
    ProcessProgress progress;
    if (end > sent_) progress.chunks = {{Channel::out, printed_by(request_.process, sent_, end)}};
    sent_ = end;
    if (sent_ == process().length) progress.exit.emplace();
    co_return progress;
  }

  void acknowledge(std::uint64_t offset) override {
    if (wire_.is_open()) process().credited = offset;
  }

 private:
  GuestProcess& process() { return wire_.vm->memory.at(request_.process); }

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
    wire_.vm->memory[request_.process] = begun;
  }

  Wire wire_;
  protocol::Run request_;
  std::uint64_t sent_;
};

class FakeGuest final : public Guest {
 public:
  explicit FakeGuest(Wire wire) : wire_(std::move(wire)) {}
  FakeGuest(const FakeGuest&) = delete;
  // NOLINTNEXTLINE(bugprone-exception-escape): cancelling a timer does not fail.
  ~FakeGuest() override { wire_.cut(); }

  std::unique_ptr<ProcessStream> run(const protocol::Run& request) override {
    return std::make_unique<FakeStream>(wire_, request);
  }

  Task<Json> call(std::string_view op, Json fields, std::string /*attachment*/) override {
    co_await wire_.travel();
    protocol::Processes listed;
    if (op == protocol::Forget::op) wire_.vm->memory.erase(fields.at("process").get<std::string>());
    if (op == protocol::processes_op) {
      for (const auto& [name, one] : wire_.vm->memory) listed[name] = {one.pid, one.credited};
    }
    co_await wire_.travel();
    co_return Json(listed);
  }

  std::unique_ptr<GuestPipe> open_pipe(std::string_view /*op*/, Json /*fields*/) override {
    throw Failure(Errc::failed_precondition, "the simulated guest has no files or ports");
  }

  void close() override { wire_.cut(); }
  [[nodiscard]] bool is_open() const override { return wire_.is_open(); }

  Task<std::optional<std::string>> closed() override {
    co_await wire_.site.changed->until([this] { return !is_open(); });
    co_return std::nullopt;
  }

 private:
  Wire wire_;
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
  const std::uint64_t number = ++vm->link;
  site.notify();
  return std::make_shared<FakeGuest>(Wire{site, history, std::move(vm), number, files});
}

}  // namespace airlock::simulation
