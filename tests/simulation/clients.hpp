#pragma once

#include <deque>

#include "projections/views.hpp"
#include "service/core.hpp"
#include "tests/simulation/guest_calls.hpp"

namespace airlock::simulation {

inline constexpr const char* tenant = "tenant";

/// What decides which server a request is for.
struct Route {
  std::string id;  ///< Of a sandbox or one of its parts. Empty for a create from a template.
  bool creates = false;
  std::string key;  ///< Of a create.
  bool needs_room = false;
  bool only_follows = false;  ///< It waits for something, and may start over on another server.
};

/// The servers, as clients see them.
class Front {
 public:
  using Work = std::function<Task<void>(const Core&)>;

  virtual ~Front() = default;
  /// Has the work done on the server that it is for. A crash ends it.
  virtual void call(Route route, Work work) = 0;
  [[nodiscard]] virtual std::vector<const Views*> views() const = 0;

  [[nodiscard]] std::vector<Sandbox> sandboxes() const;
  [[nodiscard]] std::vector<Snapshot> snapshots() const;
  /// Null if no server has its history.
  [[nodiscard]] const Views* views_of(const std::string& sandbox) const;
};

/// All that a client has been told about an operation or a session.
struct Answer {
  std::string sandbox;
  std::optional<OperationPhase> outcome;
  std::uint64_t output_seen = 0;
};

struct Request {
  std::string key;  ///< Also its request id, so that its events can be told in the log.
  Route route;
  std::function<Task<Accepted>(const Core&, Caller, Idempotency)> send;
  std::map<std::string, Answer> answers;  ///< By the id of the operation or session.
};

/// Sends random requests. A crash ends the calls in flight, but clients remember them.
class Clients {
 public:
  Clients(World& world, Front& front) : guest_calls(world, front), world_(world), front_(front) {}

  void send_new();
  /// Sends a recent request again under its key, whether it was answered or not.
  void retry();
  void send_again(Request& request);
  void delete_everything();
  const Request& create(const SandboxSpec& spec, std::optional<std::string> snapshot = {});
  const Request& run_command(const Sandbox& sandbox, int pace_ms);
  void operate(const std::string& sandbox, const OperationRequest& asked);

  std::deque<Request> requests;
  std::size_t create_rarity = 12;
  GuestCalls guest_calls;

 private:
  const Request& send(Route route, decltype(Request::send) sender);
  void create_at_random(std::optional<std::string> snapshot);
  void remove(const Snapshot& snapshot);
  void connect_or_halt(const Sandbox& sandbox);
  void tend_steps(const Sandbox& sandbox);
  OperationRequest random_operation(const Sandbox& sandbox);
  IdlePolicy random_policy();
  Task<void> submit(const Core& core, Request& request);
  Task<void> follow(const Core& core, std::string made, Answer& answer);

  World& world_;
  Front& front_;
};

}  // namespace airlock::simulation
