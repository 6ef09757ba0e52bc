#include "network/gateway_context.hpp"
#include "guest/protocol/network.hpp"
#include "guest/protocol/volumes.hpp"

namespace airlock::net {

void GatewayContext::configure(GatewayConfig wanted) {
  config = std::move(wanted);
  rules =
      EgressRules(config.policy, config.operators_registries.empty() ? dialer.ceiling() : nullptr);
  int mbit = config.policy.bandwidth_mbit.value_or(0);
  if (const int most = dialer.bandwidth_mbit(); most > 0 && (mbit == 0 || mbit > most)) mbit = most;
  upload.set_mbit(mbit);
  download.set_mbit(mbit);
}

Permission GatewayContext::admission(const EgressRoute& route, const std::string& name) const {
  const Permission permission = names.permission(route, name);
  if (permission == Permission::denied) return permission;
  const std::string& known = name.empty() ? route.name : name;
  const std::string host = known.empty() ? route.addresses.at(0).to_string() : known;
  return recorder->has_room_to_allow(host) ? permission : Permission::denied;
}

// Containers and programs often have a public server of their own in mind, and still get answers.
bool GatewayContext::is_name_server(const SocketAddress& remote) const {
  if (remote.port() != dns_port) return false;
  return dialer.uses_proxy() || !rules.lists(remote.address(), dns_port) ||
         names.permission({.addresses = {remote.address()}, .port = dns_port}, "") !=
             Permission::open;
}

bool GatewayContext::is_volume(const SocketAddress& remote) const {
  const int number = remote.port() - protocol::volume_port_first;
  return accept_volume && number >= 0 && number < protocol::volume_ports &&
         remote.address() == asio::ip::make_address(protocol::gateway_address);
}

Task<std::string> GatewayContext::answer(DnsQuery query) {
  const std::string name = query.name.value_or("");
  NameService::Answer found{dns_answer(query, DnsStatus::failed), false};
  if (recorder->has_room_to_allow(name)) found = co_await names.answer(query);
  recorder->add({.transport = Transport::dns, .name = name, .allowed = found.allowed});
  co_return std::move(found.packet);
}

NetworkAttempts row_for(Transport transport, const Flow& flow, const EgressRoute& route) {
  return {transport, route.name, route.is_stand_in ? "" : flow.remote.address().to_string(),
          flow.remote.port()};
}

}  // namespace airlock::net
