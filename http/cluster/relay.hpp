#pragma once

#include "http/cluster/http_peers.hpp"
#include "http/route_table.hpp"

namespace airlock::http {

/// Marks a client's request that a node has forwarded. It carries the scheme, address and id.
inline constexpr std::string_view forwarded_header = "airlock-passage";

/// Restores a forwarded request's client address and scheme, and removes the nodes' headers.
/// Returns the id by which the request was routed here, if any.
std::string restore_forwarded_request(Request& request);

/// Tells the forwarding node that it chose the wrong node, and that the request had no effect.
Response misdirected_response(const HttpPeers& peers, std::string reason);

/// The answer to a request that this node could neither serve nor pass on.
Response router_refusal(Dialect dialect, const Error& error, const std::string& request_id);

/// The error for the client when `node` has refused a request, and no other node takes it.
Error refused_by_node(const std::string& node, const std::string& reason);

/// Passes one client's request to other nodes, until one takes it. A small body is kept for that. A
/// large one is not read before a node has asked for it with 100 Continue.
class Relay {
 public:
  enum class Fate {
    answered,
    lost,       ///< The connection failed after sending, so the request may have taken effect.
    unreached,  ///< The node could not be reached. As with `misdirected`, another may be tried.
    misdirected,
  };
  struct Delivery {
    Fate fate{};
    Response response;  ///< A refusal unless it was answered. It does not refer to the relay.
  };

  Relay(HttpPeers& peers, Request& request, const Match& match, const std::string& request_id)
      : peers_(peers), request_(request), match_(match), request_id_(request_id) {}

  /// Forwards the request. Unless `id` is empty, the node refuses it if another node owns `id`.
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
  std::optional<std::uint64_t> length_;  ///< The body's length. Empty if it is sent in chunks.
};

}  // namespace airlock::http
