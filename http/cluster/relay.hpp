#pragma once

#include "http/cluster/http_peers.hpp"
#include "http/route_table.hpp"

namespace airlock::http {

/// Marks a request as a client's that a node has passed on.
inline constexpr std::string_view passage_header = "airlock-passage";

/// Gives such a request back its client's address and scheme, and removes the nodes' headers.
/// Returns the id by which it was sent here, if there was one.
std::string end_passage(Request& request);

/// Tells the node that has passed a request on that this is the wrong one. Nothing has been done.
Response misdirected_response(const HttpPeers& peers, std::string reason);

/// The answer to a request that this node could neither serve nor pass on.
Response router_refusal(Dialect dialect, const Error& error, const std::string& request_id);

/// What the client is told if no other node takes it either.
Error turned_away_by(const std::string& node, const std::string& reason);

/// Passes one client's request to other nodes, until one takes it. A small body is kept for that. A
/// large one is not read before a node has asked for it with 100 Continue.
class Relay {
 public:
  enum class Fate {
    answered,
    lost,       ///< It may have taken effect.
    unreached,  ///< It has not, and the request can still go elsewhere. So it is with the next.
    misdirected,
  };
  struct Delivery {
    Fate fate{};
    Response response;  ///< A refusal unless it was answered. It does not refer to the relay.
  };

  Relay(HttpPeers& peers, Request& request, const Match& match, const std::string& request_id)
      : peers_(peers), request_(request), match_(match), request_id_(request_id) {}

  /// The node serves it only if it has `id`, unless that is empty.
  Task<Delivery> send_to(cluster::Member node, std::string id);

 private:
  class Leg;

  Task<void> prepare_body();
  [[nodiscard]] std::string request_text(const std::string& node, const std::string& id) const;

  HttpPeers& peers_;
  Request& request_;
  const Match& match_;
  const std::string& request_id_;
  bool is_prepared_ = false;
  bool awaits_invitation_ = false;
  std::optional<std::uint64_t> length_;  ///< Of the body. Empty: it goes in chunks.
};

}  // namespace airlock::http
