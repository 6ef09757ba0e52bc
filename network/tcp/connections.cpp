#include "network/tcp/connections.hpp"

#include "network/tcp/connection.hpp"

namespace airlock::net {

Dialer::Slot Connections::cut(Entries::iterator entry) {
  Entry gone = std::move(entries_.extract(entry).mapped());
  gone.cancel();
  return std::move(gone.slot);
}

// A guest that has closed looks the same as one that waits for an answer to its last bytes. The one
// that has been quiet for longest is the most likely to be gone.
Dialer::Slot Connections::make_room() {
  if (entries_.size() < connections_max) {
    if (Dialer::Slot slot = context_.dialer.take_slot(entries_.size())) return slot;
  }
  const auto quiet_since = [](const Entries::value_type& entry) {
    return entry.second.connection->half_closed_since().value_or(SteadyClock::time_point::max());
  };
  const auto quietest = std::ranges::min_element(entries_, {}, quiet_since);
  if (quietest == entries_.end() || !quietest->second.connection->half_closed_since()) return {};
  return cut(quietest);
}

void Connections::take_syn(Syn syn) {
  const Flow flow = syn.flow;
  if (const auto known = entries_.find(flow); known != entries_.end()) {
    Connection& connection = *known->second.connection;
    if (connection.syn().sequence_number() == syn.sequence_number())
      return connection.take_repeated_syn();
    cut(known);  // The guest has forgotten it, and uses its port again.
  }
  Dialer::Slot slot = make_room();
  if (!slot) {
    NetworkAttempts row = row_for(Transport::tcp, flow, {});
    row.failure = "too many connections are open";
    context_.recorder->add(row);
    return context_.gate.send_to_guest(flow, reset_packet(syn));
  }
  const auto connection = std::make_shared<Connection>(context_, std::move(syn));
  entries_[flow] = {connection, std::move(slot), context_.tasks.start(serve(connection))};
}

Task<void> Connections::serve(std::shared_ptr<Connection> connection) {
  co_await error_from(connection->run());
  const auto entry = entries_.find(connection->syn().flow);
  if (entry != entries_.end() && entry->second.connection == connection) entries_.erase(entry);
}

void Connections::take_socket(const Flow& flow, TcpSocket socket) {
  const auto entry = entries_.find(flow);
  if (entry == entries_.end()) return;
  std::ignore =
      attempt([&] { return entry->second.connection->take_socket(std::move(socket)), Done{}; });
}

void Connections::apply_rules(bool cuts_all) {
  std::vector<Flow> denied;
  for (const auto& [flow, entry] : entries_) {
    if (cuts_all || !entry.connection->is_still_allowed()) denied.push_back(flow);
  }
  for (const Flow& flow : denied) {
    if (const auto entry = entries_.find(flow); entry != entries_.end()) cut(entry);
  }
}

}  // namespace airlock::net
