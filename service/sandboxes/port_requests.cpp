#include "service/sandboxes/port_requests.hpp"

#include <fmt/core.h>

#include "actors/runners/runners.hpp"
#include "base/run_on.hpp"
#include "guest/protocol/interaction.hpp"
#include "service/internals.hpp"

namespace airlock {
namespace {

// A busy connection tells its sandbox this often, which keeps bytes away from the actor.
constexpr Duration traffic_report_interval{250};

}  // namespace

Error port_not_open(const std::string& sandbox, int port) {
  return {Errc::not_found, fmt::format("port {} of {} is not open", port, sandbox)};
}

std::optional<OpenPort> port_unless_closed(const Sandbox& sandbox, int port) {
  if (const Exposure* own = exposure_of(sandbox, port)) {
    if (!own->open) return std::nullopt;
    return OpenPort{sandbox.id, sandbox.tenant, *own, own->is_public};
  }
  const auto& ingress = sandbox.spec.ingress;
  if (ingress && std::ranges::count(ingress->closed, port) > 0) return std::nullopt;
  return OpenPort{sandbox.id,
                  sandbox.tenant,
                  {.port = port},
                  ingress && ingress->is_public && port != interpreter_port};
}

class PortRequests::Connection final : public PortConnection {
 public:
  Connection(const PortRequests& ports, Cause cause, std::string sandbox)
      : context_(ports.context_),
        counts_(ports.connections_),
        cause_(std::move(cause)),
        sandbox_(std::move(sandbox)) {
    int& count = (*counts_)[sandbox_];
    if (count == connections_max) {
      throw Failure(Errc::rate_limited,
                    fmt::format("the sandbox's ports have {} connections already", count));
    }
    ++count;
  }
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() override {
    const auto count = counts_->find(sandbox_);
    if (--count->second == 0) counts_->erase(count);
  }

  Task<void> open(int port) {
    for (;;) {
      reported_at_ = runtime().clock.now();
      co_await report_use();
      const GuestAccess access = co_await context_.runners.guest_of(sandbox_);
      if (!access.guest) throw Failure(sandbox_not_running(access.sandbox));
      // What listens may call out at once. If the link is lost meanwhile, the pipe says so.
      Environment unused;
      co_await error_from(context_.runners.provide_trust(access, unused));
      guest_ = access.guest->open_bulk_pipe(runtime(), protocol::Connect::op,
                                            protocol::Connect{static_cast<std::uint16_t>(port)});
      const std::optional<Error> error =
          co_await error_from(run_on(thread(), discard(guest_.pipe->opened())));
      if (!error) co_return;
      if (error->code == Errc::rate_limited) throw Failure(*error);
      if (error->code != Errc::link_lost) throw Failure(Errc::operation_failed, error->message);
    }
  }

  [[nodiscard]] const Executor& thread() const override { return guest_.thread; }
  Task<std::string> read() override { return run_on(thread(), read_pipe()); }
  Task<void> write(std::string bytes) override {
    return run_on(thread(), write_pipe(std::move(bytes)));
  }
  Task<void> finish() override { return run_on(thread(), guest_.pipe->finish()); }

 private:
  [[nodiscard]] const Runtime& runtime() const { return context_.services.runtime; }

  Task<std::string> read_pipe() {
    std::string bytes = co_await guest_.pipe->read();
    if (!bytes.empty()) co_await report_traffic();
    co_return bytes;
  }

  Task<void> write_pipe(std::string bytes) {
    co_await report_traffic();
    co_await guest_.pipe->write(std::move(bytes));
  }

  Task<void> report_use() { co_await context_.sandboxes.use(cause_, sandbox_, Activity::access); }

  // If the sandbox no longer runs, the pipe says so after the bytes that it still holds.
  Task<void> report_traffic() {
    const Instant now = runtime().clock.now();
    if (now < reported_at_ + traffic_report_interval) co_return;
    reported_at_ = now;
    co_await error_from(run_on(runtime().io, report_use()));
  }

  RequestContext context_;
  std::shared_ptr<std::map<std::string, int>> counts_;
  Cause cause_;
  std::string sandbox_;
  BulkPipe guest_;
  Instant reported_at_;
};

Task<Exposure> PortRequests::change(Caller caller, std::optional<Idempotency> idempotency,
                                    std::string sandbox, PortChanged wanted) const {
  const Services& services = context_.services;
  const auto commit = [&](Events claim) -> Task<void> {
    co_await context_.sandboxes.get(caller, sandbox);
    services.require_serving();
    co_await services.entities.submit(sandbox, wanted, caller.cause, std::move(claim));
  };
  const CommitQueue::Permit permit = co_await context_.gate.queue().acquire(caller.tenant, sandbox);
  co_await context_.gate.once(caller, std::move(idempotency), {.sandbox = sandbox}, commit);
  const auto state = co_await services.read<Sandbox>(sandbox);
  const Exposure* found = exposure_of(state, wanted.port);
  if (found == nullptr) throw Failure(no_such_sandbox(sandbox));
  Exposure exposure = *found;
  exposure.open = wanted.open;
  exposure.is_public = wanted.open && wanted.is_public.value_or(exposure.is_public);
  co_return exposure;
}

Task<OpenPort> PortRequests::find(std::string sandbox, int port) const {
  const auto state = co_await context_.services.read<Sandbox>(sandbox);
  const Exposure* exposure = exposure_of(state, port);
  if (exposure == nullptr || !exposure->open) {
    throw Failure(port_not_open(sandbox, port));
  }
  co_return OpenPort{sandbox, state.tenant, *exposure, exposure->is_public};
}

Task<void> PortRequests::withdrawal(OpenPort port) const {
  Watchers::Watch watch(context_.services.watchers, port.sandbox);
  for (Exposure before = port.exposure;; co_await watch.next_change()) {
    const auto state = co_await context_.services.read<Sandbox>(port.sandbox);
    const Exposure* now = exposure_of(state, before.port);
    if (now == nullptr && !before.open && state.exists()) continue;
    if (now == nullptr || !now->open) co_return;
    // Making a port public keeps its connections. Any other change may hide a close and a reopen.
    const bool went_public = now->is_public && !before.is_public;
    if (now->updated_at != before.updated_at && !went_public) co_return;
    before = *now;
  }
}

Task<std::unique_ptr<PortConnection>> PortRequests::connect(Cause cause, OpenPort port) {
  auto connection = std::make_unique<Connection>(*this, std::move(cause), port.sandbox);
  co_await context_.services.runtime.clock.within(
      SandboxRequests::guest_timeout, connection->open(port.exposure.port), guest_not_ready());
  co_return connection;
}

}  // namespace airlock
