#pragma once

#include "base/async.hpp"
#include "cluster/membership/member.hpp"

namespace airlock::cluster {

/// Calls between nodes, which trust each other. For the I/O thread only.
class Peers {
 public:
  using Answerer = std::function<Task<Json>(Json arguments)>;

  virtual ~Peers() = default;

  /// Throws what the other side throws, or `service_unavailable` with the node's name if it has not
  /// answered within `timeout`. The call may then have taken effect, or may still.
  virtual Task<Json> call(Member node, std::string verb, Json arguments, Duration timeout) = 0;

  /// Called when a node has rejoined: connections to a rebooted host seem open until they are used.
  virtual void drop_idle_connections(const std::string& /*url*/) {}

  void serve(std::string verb, Answerer answerer) {
    answerers_[std::move(verb)] = std::move(answerer);
  }

  /// The receiving end of call().
  Task<Json> answer(std::string verb, Json arguments) const {
    const auto found = answerers_.find(verb);
    if (found == answerers_.end()) {
      throw Failure(Errc::failed_precondition, "this node does not know the call " + verb);
    }
    co_return co_await found->second(std::move(arguments));
  }

 private:
  std::map<std::string, Answerer> answerers_;
};

}  // namespace airlock::cluster
