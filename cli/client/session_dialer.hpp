#pragma once

#include "cli/client/api_client.hpp"
#include "http/transport/web_socket.hpp"

/// How the client's coroutines reach a server.
namespace airlock::cli {

/// ApiClient::call, off the I/O thread. Only `stop` can end it early, and then with `link_lost`.
Task<Json> call_on_pool(Runtime runtime, Endpoint server, const StopSignal& stop,
                        ApiRequest request);

/// Opens the WebSocket that an Attach object names, by TLS if the server's address is https://, and
/// sends the token. The server's first frame is then `attached` or `error`.
Task<std::unique_ptr<http::WebSocket>> dial_session(Runtime runtime, Endpoint server, Json attach,
                                                    std::string query = {});

Task<void> until_raised(Executor executor, const StopSignal& stop);

}  // namespace airlock::cli
