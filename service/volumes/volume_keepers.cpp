#include "service/volumes/volume_keepers.hpp"

#include "actors/runners/runners.hpp"
#include "actors/runners/tool_call.hpp"
#include "base/crypto.hpp"
#include "base/run_on.hpp"
#include "base/socket_stream.hpp"
#include "guest/protocol/interaction.hpp"
#include "guest/protocol/volumes.hpp"
#include "service/internals.hpp"
#include "service/volumes/volume_mounts.hpp"

namespace airlock {
namespace {

constexpr int keeper_memory_mib = 256;
constexpr std::chrono::minutes keeper_idle_time{10};
// Below the guest link's limit on pipes, so that file calls still get one.
constexpr std::size_t volume_connections_max = 224;

/// The server answers a call that comes again from the same address and port with its first answer.
/// That must happen after a cut connection, and never between copies of a guest, which number their
/// calls alike.
protocol::Connect connection_for(const VolumeClient& client) {
  const std::string hash = sha256(client.incarnation);
  const auto byte = [&](int index) { return static_cast<std::uint8_t>(hash[index]); };
  constexpr int port_first = 4096;
  return {
      protocol::nfs_port, protocol::nfs_client_address(client.is_read_only, byte(0)),
      static_cast<std::uint16_t>(port_first + (byte(1) * 256 + byte(2)) % (65536 - port_first))};
}

}  // namespace

VolumeKeepers::VolumeKeepers(const RequestContext& context)
    : context_(context), starting_(context.services.runtime.io) {}

SandboxSpec VolumeKeepers::spec_for(const Volume& volume) {
  const IdleStage stop{Activity::access, Duration(keeper_idle_time).count(), IdleAction::stop};
  return {.template_reference = "seed",
          .name = volume.name,
          .metadata = {{"airlock.volume", volume.name}},
          .size = {1, keeper_memory_mib, volume.size_mib},
          .policy = {.stages = {stop}},
          .network = NetworkPolicy{},
          .is_recorded = false,
          .keeps_volume = true};
}

Task<void> VolumeKeepers::bring_up(const Caller& caller, const std::string& keeper,
                                   bool keeps_memory) const {
  const SandboxRequests& sandboxes = context_.sandboxes;
  if (const std::optional<Accepted> accepted =
          co_await sandboxes.connect(caller, keeper, {.keeps_memory = keeps_memory})) {
    co_await sandboxes.outcome(caller, *accepted);
  }
}

Task<std::shared_ptr<Guest>> VolumeKeepers::run(const VolumeClient& client) {
  const Services& services = context_.services;
  const std::string keeper = keeper_of(client.volume);
  const Caller caller{.tenant = client.tenant, .sees_keepers = true};
  const KeyedMutex::Lock lock = co_await starting_.lock(keeper);
  co_await find_volume(services, client.tenant, client.volume);
  const auto state = co_await services.read<Sandbox>(keeper);
  if (!state.exists()) {
    throw Failure(Errc::not_found,
                  "its disk was never made, or has been lost with a node; remove the volume");
  }
  if (is_paused_for_disk(state)) throw Failure(Errc::quota_exceeded, state.reason->message);
  if (!runs_or_will_run(state)) {
    const std::optional<Error> error = co_await error_from(bring_up(caller, keeper, true));
    if (error && (has_lost_memory(state) || is_lack_of_room(*error))) throw Failure(*error);
    // Nothing in its memory is needed: clients send again what they have not had synced.
    if (error) co_await bring_up(caller, keeper, false);
  }
  // A server that shuts down records no use, but its guests still flush to their volumes.
  if (!services.draining) co_await context_.sandboxes.use(caller.cause, keeper, Activity::access);
  const GuestAccess access = co_await context_.runners.guest_of(keeper);
  if (!access.guest) throw Failure(sandbox_not_running(access.sandbox));
  if (served_[client.volume] != access.sandbox.incarnation) {
    const Json request{{"tool", protocol::serve_volume_tool}, {"volume", client.volume}};
    co_await services.runtime.clock.within(services.settings.boot_timeout,
                                           discard(call_tool(*access.guest, request)),
                                           guest_not_ready());
    served_[client.volume] = access.sandbox.incarnation;
  }
  co_return access.guest;
}

Task<void> VolumeKeepers::wake(VolumeClient client) { co_await run(client); }

Task<void> VolumeKeepers::serve(VolumeClient client, asio::ip::tcp::socket& guest) {
  const std::shared_ptr<Guest> link = co_await run(client);
  // A client that is cut connects again when it has something to send.
  asio::cancellation_signal cut;
  std::list<asio::cancellation_signal*>& open = (*connections_)[client.volume];
  open.push_back(&cut);
  const ScopeExit leave([&, all = connections_] {
    std::erase((*all)[client.volume], &cut);
    if ((*all)[client.volume].empty()) all->erase(client.volume);
  });
  if (open.size() > volume_connections_max) {
    asio::cancellation_signal* oldest = open.front();
    open.pop_front();
    oldest->emit(asio::cancellation_type::terminal);
  }
  const BulkPipe server = link->open_bulk_pipe(context_.services.runtime, protocol::Connect::op,
                                               connection_for(client));
  const auto join = [&]() -> Task<void> {
    if (const auto error =
            co_await error_from(run_on(server.thread, discard(server.pipe->opened())))) {
      throw Failure(Errc::service_unavailable, error->message);
    }
    co_await run_on(server.thread, carry_calls(moved_to(server.thread, guest), *server.pipe));
  };
  co_await interruptible(cut, join());
}

}  // namespace airlock
