#pragma once

#include <boost/asio/ip/tcp.hpp>

#include "base/async.hpp"
#include "cluster/membership/member.hpp"

namespace airlock::cluster {

/// Calls between nodes, which trust each other. For the I/O thread only.
class Peers {
 public:
  using Answerer = std::function<Task<Json>(Json arguments)>;
  using Joiner = std::function<Task<void>(Json arguments, asio::ip::tcp::socket& caller)>;

  virtual ~Peers() = default;

  /// Throws what the other side throws, or `service_unavailable` with the node's name if it has not
  /// answered within `timeout`. The call may then have taken effect, or may still.
  virtual Task<Json> call(Member node, std::string verb, Json arguments, Duration timeout) = 0;

  /// Joins `client` to what the other node has under `verb`, until either side ends. If `client` is
  /// still open after a failure, nothing has been read from it.
  virtual Task<void> join(Member node, std::string verb, Json arguments,
                          asio::ip::tcp::socket& client) = 0;

  /// Called when a node has rejoined: connections to a rebooted host seem open until they are used.
  virtual void drop_idle_connections(const std::string& /*url*/) {}

  void serve(std::string verb, Answerer answerer) {
    answerers_[std::move(verb)] = std::move(answerer);
  }

  void serve_stream(std::string verb, Joiner joiner) {
    joiners_[std::move(verb)] = std::move(joiner);
  }

  /// The receiving end of join(). Null if `verb` is none of its.
  [[nodiscard]] const Joiner* joiner(const std::string& verb) const {
    const auto found = joiners_.find(verb);
    return found == joiners_.end() ? nullptr : &found->second;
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
  std::map<std::string, Joiner> joiners_;
};

}  // namespace airlock::cluster
