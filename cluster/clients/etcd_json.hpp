#pragma once

#include "cluster/clients/coordinator.hpp"

/// The messages of etcd's v3 JSON gateway. All keys lie below `airlock/` there.
namespace airlock::cluster::etcd {

Json transaction_of(const Step& step);
Outcome outcome_of(const Json& response, std::size_t changes);

Json watch_of(const std::string& prefix, Revision after);
std::vector<Entry> entries_of_events(const Json& watch_result);

/// The gateway writes a 64-bit number as a string, and leaves out a zero.
std::int64_t number_in(const Json& message, const char* field);

}  // namespace airlock::cluster::etcd
