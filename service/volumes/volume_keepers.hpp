#pragma once

#include <list>

#include "base/keyed_mutex.hpp"
#include "events/volume_access.hpp"
#include "service/request_context.hpp"

namespace airlock {

class Guest;

/// Runs the keepers of the volumes on this host, and joins guests to them.
class VolumeKeepers final : public VolumeAccess {
 public:
  explicit VolumeKeepers(const RequestContext& context);

  /// The spec of a new volume's keeper.
  static SandboxSpec spec_for(const Volume& volume);

  Task<void> wake(VolumeClient client) override;
  Task<void> serve(VolumeClient client, asio::ip::tcp::socket& guest) override;

  /// Ends what is kept in memory for a volume that has been removed.
  void forget(const std::string& volume) { served_.erase(volume); }

 private:
  Task<std::shared_ptr<Guest>> run(const VolumeClient& client);
  Task<void> bring_up(const Caller& caller, const std::string& keeper, bool keeps_memory) const;

  RequestContext context_;
  KeyedMutex starting_;
  std::map<std::string, std::string> served_;  ///< By volume: the incarnation that runs a server.
  /// By volume, oldest first. Shared with the connections, which can outlive this at shutdown.
  using Cutters = std::map<std::string, std::list<asio::cancellation_signal*>>;
  std::shared_ptr<Cutters> connections_ = std::make_shared<Cutters>();
};

}  // namespace airlock
