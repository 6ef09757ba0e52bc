#pragma once

#include "cluster/routing/peers.hpp"
#include "http/cluster/peer_links.hpp"
#include "http/transport/message.hpp"

namespace airlock::http {

/// Every request between nodes has these headers: the cluster's shared token, and the name of the
/// node that the request is meant for.
inline constexpr std::string_view node_token_header = "airlock-node-token";
inline constexpr std::string_view addressee_header = "airlock-addressee";

/// Calls to other nodes, over the listeners that serve their clients.
class HttpPeers final : public cluster::Peers {
 public:
  /// `key` is the one that all nodes share. With no file, the system's authorities are trusted.
  HttpPeers(const Runtime& runtime, std::string key, std::string trusted_certificate_file);

  Task<Json> call(cluster::Member node, std::string verb, Json arguments,
                  Duration timeout) override;
  Task<void> join(cluster::Member node, std::string verb, Json arguments,
                  asio::ip::tcp::socket& client) override;
  void drop_idle_connections(const std::string& url) override { links_.drop_idle(url); }

  /// Whether the request has the nodes' token.
  [[nodiscard]] bool is_from_node(const Request& request) const;
  /// Answers a call or a probe. Its token has been checked, and its body is streamed.
  Task<Response> receive(Request request) const;

  [[nodiscard]] const std::string& token() const { return token_; }
  /// A second secret, with which a node marks an answer as its own and not a guest's.
  [[nodiscard]] const std::string& answer_mark() const { return answer_mark_; }
  PeerLinks& links() { return links_; }

 private:
  Task<std::shared_ptr<PeerLink>> send(const cluster::Member& node, std::string body);
  Task<Json> exchange(const cluster::Member& node, std::string body);

  Clock& clock_;
  std::string token_;
  std::string answer_mark_;
  PeerLinks links_;
};

/// The `service_unavailable` for a node that `cause` has kept from answering.
Error node_unavailable(const std::string& node, const std::exception& cause);

}  // namespace airlock::http
