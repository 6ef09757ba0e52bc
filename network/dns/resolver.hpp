#pragma once

#include "base/async.hpp"
#include "network/address.hpp"

namespace airlock::net {

/// The host's own look-ups, through c-ares and the host's /etc/hosts and resolv.conf. They run on
/// the caller's thread, can be cancelled, and throw if there is no telling.

/// Empty if the name has no address. An address stands for itself.
Task<std::vector<Address>> resolve(std::string name, bool wants_v6);

/// The server's whole answer. It is empty if the name has no such record, and there is no value if
/// the name does not exist.
Task<std::optional<std::string>> query_records(std::string name, int type);

}  // namespace airlock::net
