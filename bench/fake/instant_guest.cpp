#include "bench/fake/instant_guest.hpp"

#include "guest/protocol/interaction.hpp"

namespace airlock::bench {
namespace {

struct InstantLink {
  std::shared_ptr<InstantVm> vm;
  std::uint64_t number;

  [[nodiscard]] bool is_open() const { return vm->link == number; }

  [[nodiscard]] InstantMemory& memory() const {
    if (!is_open()) throw Failure(Errc::link_lost, "the link is closed");
    return vm->memory;
  }

  /// Valid until the next wait.
  [[nodiscard]] InstantProcess& process(const std::string& name) const {
    const auto found = memory().find(name);
    if (found == vm->memory.end()) throw Failure(Errc::conflict, "no such process");
    return found->second;
  }
};

InstantProcess start_process(const protocol::Run& request, int pid) {
  const std::string program = std::filesystem::path(request.argv.front()).filename();
  if (program != "true" && program != "cat" && program != "yes") {
    throw Failure(Errc::not_found, "the fake guest has only true, cat and yes");
  }
  InstantProcess process{.pid = pid, .prints_forever = program == "yes"};
  if (program == "true" || (program == "cat" && !request.input_open)) process.exit.emplace();
  return process;
}

std::string yes_lines(std::size_t bytes) {
  std::string lines(bytes, 'y');
  for (std::size_t end = 1; end < bytes; end += 2) lines[end] = '\n';
  return lines;
}

class InstantStream final : public ProcessStream {
 public:
  InstantStream(InstantLink link, protocol::Run request)
      : link_(std::move(link)), request_(std::move(request)), sent_(request_.offset) {}

  Task<int> started() override {
    InstantMemory& memory = link_.memory();
    if (!request_.argv.empty() && !memory.contains(request_.process)) {
      InstantProcess begun = start_process(request_, static_cast<int>(memory.size()) + 2);
      memory.emplace(request_.process, std::move(begun));
    }
    acknowledge(sent_);
    co_return process().pid;
  }

  [[nodiscard]] bool has_only_exit() const override {
    return process().exit && sent_ == sendable();
  }

  Task<ProcessProgress> next() override {
    co_await link_.vm->changed.until([this] { return sent_ < sendable() || process().exit; });
    const InstantProcess& source = process();
    ProcessProgress progress{.exit = source.exit};
    for (const std::uint64_t end = sendable(); sent_ < end;) {
      const std::size_t bytes = std::min<std::uint64_t>(end - sent_, chunk_bytes_max);
      progress.chunks.push_back(
          {Channel::out, source.prints_forever
                             ? yes_lines(bytes)
                             : source.echo.substr(sent_ - source.credited, bytes)});
      sent_ += bytes;
    }
    co_return progress;
  }

  void acknowledge(std::uint64_t offset) override {
    if (!link_.is_open() || offset <= process().credited) return;
    process().echo.erase(0, offset - process().credited);
    process().credited = offset;
    link_.vm->changed.notify();
  }

 private:
  [[nodiscard]] InstantProcess& process() const { return link_.process(request_.process); }

  [[nodiscard]] std::uint64_t sendable() const {
    const InstantProcess& source = process();
    if (!source.prints_forever) return source.input_length();
    return source.exit ? sent_ : source.credited + protocol::output_window_bytes;
  }

  InstantLink link_;
  protocol::Run request_;
  std::uint64_t sent_;
};

class InstantGuest final : public Guest {
 public:
  explicit InstantGuest(InstantLink link) : link_(std::move(link)) {}
  InstantGuest(const InstantGuest&) = delete;
  // NOLINTNEXTLINE(bugprone-exception-escape): cancelling a timer does not fail.
  ~InstantGuest() override { close(); }

  std::unique_ptr<ProcessStream> run(const protocol::Run& request) override {
    return std::make_unique<InstantStream>(link_, request);
  }

  std::unique_ptr<GuestPipe> open_pipe(std::string_view /*op*/, Json /*fields*/) override {
    throw Failure(Errc::failed_precondition, "the fake guest has no files or ports");
  }

  Task<Json> call(std::string_view op, Json fields, std::string attachment) override {
    InstantMemory& memory = link_.memory();
    if (op == protocol::Forget::op) {
      memory.erase(fields.at("process").get<std::string>());
    } else if (op == protocol::Signal::op) {
      take_signal(fields.get<protocol::Signal>());
    } else if (op == protocol::Input::op) {
      co_await take_input(fields.get<protocol::Input>(), std::move(attachment));
    } else if (op == protocol::InputLength::op) {
      co_return link_.process(fields.at("process")).input_length();
    } else if (op == protocol::processes_op) {
      protocol::Processes listed;
      for (const auto& [name, one] : memory) listed[name] = {one.pid, one.credited};
      co_return listed;
    }
    co_return Json::object();
  }

  void close() override {
    if (link_.is_open()) link_.vm->cut_link();
  }

  [[nodiscard]] bool is_open() const override { return link_.is_open(); }

  Task<std::optional<std::string>> closed() override {
    co_await link_.vm->changed.until([this] { return !is_open(); });
    co_return std::nullopt;
  }

 private:
  void take_signal(const protocol::Signal& request) const {
    InstantProcess& process = link_.process(request.process);
    if (!process.exit) process.exit = protocol::Exit{.signal = request.signal};
    link_.vm->changed.notify();
  }

  Task<void> take_input(protocol::Input request, std::string bytes) {
    co_await link_.vm->changed.until(
        [&] { return link_.process(request.process).echo.size() < protocol::output_window_bytes; });
    InstantProcess& process = link_.process(request.process);
    if (process.prints_forever) co_return;
    if (request.offset > process.input_length()) {
      throw Failure(Errc::conflict, "the input would leave a gap");
    }
    if (process.exit) co_return;
    process.echo += bytes.erase(0, process.input_length() - request.offset);
    if (request.close) process.exit.emplace();
    link_.vm->changed.notify();
  }

  InstantLink link_;
};

}  // namespace

std::shared_ptr<Guest> link_to(std::shared_ptr<InstantVm> vm) {
  vm->cut_link();
  const std::uint64_t number = vm->link;
  return std::make_shared<InstantGuest>(InstantLink{std::move(vm), number});
}

}  // namespace airlock::bench
