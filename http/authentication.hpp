#pragma once

#include "http/credentials.hpp"
#include "http/transport/message.hpp"

namespace airlock::http {

/// Lets the request, with its stream or socket, last only as long as the token from which its right
/// descends. Returns the principal, or throws as TokenTable::require_good() does.
std::string bind_to_token(const Core& core, const Request& request, const ApiToken& token);

/// Turns the holder of an API token into the caller of this request: an operator may act for the
/// tenant that the header Airlock-Tenant names, and anyone else is held to their tenant's rate.
/// It binds the request to the token.
void admit_caller(const Core& core, const Request& request, Caller& caller);

/// Throws `forbidden` unless the caller has at least this role.
void require_role(const Caller& caller, Role least);
void require_operator(const Caller& caller);

/// Whether a service sends the request for one of its users, as in SPACE. Only operators may.
bool is_federated(const Request& request);

}  // namespace airlock::http
