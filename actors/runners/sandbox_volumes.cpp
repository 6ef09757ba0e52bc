#include "actors/runners/sandbox_volumes.hpp"

#include <spdlog/spdlog.h>

#include <boost/asio/read.hpp>
#include <boost/asio/write.hpp>
#include <boost/endian/conversion.hpp>

#include "actors/runners/tool_call.hpp"
#include "base/run_on.hpp"
#include "base/socket_stream.hpp"
#include "guest/protocol/volumes.hpp"

namespace airlock {
namespace {

constexpr std::chrono::minutes volume_wake_interval{2};
constexpr std::chrono::seconds volume_retry_delay{3};

/// Answers each call with an error, which programs get as EIO. With no answer they would wait for
/// ever.
Task<void> fail_nfs_calls(asio::ip::tcp::socket guest) {
  constexpr std::uint32_t length_mask = 0x7fffffff;
  std::array<unsigned char, 4096> bytes{};
  const auto read = [&](std::size_t count) {
    return asio::async_read(guest, asio::buffer(bytes, count), asio::use_awaitable);
  };
  for (;;) {
    co_await read(8);
    const std::string reply =
        protocol::rpc_reply(std::string(&bytes[4], &bytes[8]), protocol::rpc_system_error);
    std::size_t left = std::max(boost::endian::load_big_u32(bytes.data()) & length_mask, 4U) - 4;
    while (left > 0) left -= co_await read(left);
    co_await asio::async_write(guest, asio::buffer(reply), asio::use_awaitable);
  }
}

}  // namespace

SandboxVolumes::SandboxVolumes(const Services& services, const Sandbox& sandbox)
    : services_(services),
      tenant_(sandbox.tenant),
      mounts_(sandbox.spec.volumes),
      tasks_(services.runtime.io) {}

void SandboxVolumes::accept(std::string incarnation, int port, asio::ip::tcp::socket guest) {
  std::optional<VolumeClient> client;
  if (const auto mount = std::ranges::find(mounts_, port, &VolumeMount::port);
      mount != mounts_.end()) {
    client = {tenant_, mount->volume, mount->is_read_only, std::move(incarnation)};
  }
  net::TaskSet::Canceller& cancel = connections_[client ? port : 0];
  if (cancel) cancel();
  tasks_.set_owner(weak_from_this());
  cancel = tasks_.start(serve(std::move(client), std::move(guest)));
}

void SandboxVolumes::cut_all() {
  for (const auto& [port, cancel] : std::exchange(connections_, {})) cancel();
}

// It keeps trying, since a guest that is cut off waits ever longer before it connects again.
Task<void> SandboxVolumes::serve(std::optional<VolumeClient> client,
                                 asio::ip::tcp::socket guest) const {
  for (std::string last_trouble; client;) {
    const std::optional<Error> error =
        co_await error_from(services_.volumes->serve(*client, guest));
    if (!error || !guest.is_open()) co_return;
    if (error->code == Errc::not_found) break;
    co_await services_.runtime.clock.sleep(volume_retry_delay);
    if (std::exchange(last_trouble, error->message) != error->message)
      spdlog::warn("a guest waits for {}: {}", client->volume, error->message);
  }
  const Executor thread = services_.runtime.data_thread();
  co_await run_on(thread, fail_nfs_calls(moved_to(thread, guest)));
}

Task<void> SandboxVolumes::wake(std::function<bool(const Error&)> matters) const {
  for (const VolumeMount& mount : mounts_) {
    std::optional<Error> error =
        co_await error_from(services_.volumes->wake({tenant_, mount.volume}));
    if (!error || !matters(*error)) continue;
    error->message = "the volume " + mount.name + " is out of reach: " + error->message;
    throw Failure(*error);
  }
}

Task<void> SandboxVolumes::keep_awake() const {
  for (;; co_await services_.runtime.clock.sleep(volume_wake_interval))
    co_await wake([](const Error& /*error*/) { return false; });
}

Task<std::optional<Error>> SandboxVolumes::mount_in(std::shared_ptr<Guest> guest) const {
  if (!guest) throw Failure(Errc::link_lost, "the link to the guest was cut");
  std::vector<protocol::VolumeMount> wanted;
  wanted.reserve(mounts_.size());
  for (const VolumeMount& mount : mounts_)
    wanted.push_back({mount.volume, mount.name, mount.path, mount.is_read_only, mount.port});
  const Json result = co_await services_.runtime.clock.within(
      services_.settings.boot_timeout,
      call_tool(*guest, {{"tool", protocol::mount_volumes_tool}, {"mounts", wanted}}),
      {Errc::operation_failed, "the guest has not mounted its volumes in time"});
  const std::string trouble = result.at("trouble");
  co_return trouble.empty() ? std::nullopt
                            : std::optional(Error{Errc::failed_precondition, trouble});
}

}  // namespace airlock
