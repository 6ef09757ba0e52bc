#pragma once

#include <deque>

#include "actors/core.hpp"
#include "tests/simulation/world.hpp"

namespace airlock::simulation {

inline constexpr const char* tenant = "tenant";

/// A request, and all that its client has been told about it.
struct Request {
  std::string key;  ///< Also its request id, so that its events can be told in the log.
  std::function<Task<Accepted>(const Core&, Caller, Idempotency)> send;
  std::string made;  ///< The id of its operation or session.
  std::optional<OperationPhase> outcome;
  std::uint64_t output_seen = 0;
};

/// Sends random requests. A crash ends the calls in flight, but clients remember them.
class Clients {
 public:
  Clients(World& world, const Views& views) : world_(world), views_(views) {}

  void send_new(const Core& core);
  /// Sends an earlier request again under its key, whether it was answered or not.
  void retry(const Core& core);
  void delete_everything(const Core& core);

  std::deque<Request> requests;
  int calls_in_flight = 0;

 private:
  void send(const Core& core, decltype(Request::send) sender);
  void create(const Core& core, std::optional<std::string> snapshot);
  void run_command(const Core& core, const std::string& sandbox);
  void operate(const Core& core, const std::string& sandbox, const OperationRequest& asked);
  OperationRequest random_operation(const Sandbox& sandbox);
  IdlePolicy random_policy();
  void call(Task<void> task);
  Task<void> follow(const Core& core, Request& request);

  World& world_;
  const Views& views_;
};

}  // namespace airlock::simulation
