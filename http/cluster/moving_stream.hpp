#pragma once

#include "http/transport/message.hpp"

namespace airlock::http {

/// Makes a response's stream end in the right way when its sandbox leaves this node, as its own
/// ending would be wrong. With `route`, it goes on with the answer of the new owner to what
/// Response::resume makes of `request`. Else it is cut, as by a restart.
void follow_move(Response& response, std::function<Task<void>()> await_departure, Request request,
                 std::function<Task<Response>(Request)> route);

}  // namespace airlock::http
