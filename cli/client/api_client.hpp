#pragma once

#include <functional>

#include "base/json.hpp"
#include "cli/terminal/stop_signal.hpp"
#include "server/endpoint.hpp"

namespace airlock::cli {

struct ApiRequest {
  std::string method;
  std::string path;
  Json body;
  std::vector<std::string> headers;
  const File* upload = nullptr;  ///< The body, if it is not JSON.
};

/// Throws `invalid_request` if `body` holds text that is not UTF-8.
std::string request_text(const Json& body);

/// Percent-encodes a part of a URL.
std::string url_escaped(const std::string& text);

/// The tenant for which an operator makes all requests of this process. Empty: the token's own.
std::string& acting_tenant();
/// The headers that say who makes a request, and for whom.
std::vector<std::string> caller_headers(const Endpoint& server);

/// Sets the URL, TLS and proxy options that every request needs on a libcurl handle.
void aim_transfer(void* handle, const Endpoint& server, const std::string& url);

/// A blocking client of the native API, for one thread. The server's refusals are thrown as
/// Failure, and a connection that fails as `link_lost`. If `stop` is raised, calls throw Stopped.
class ApiClient {
 public:
  using Receiver = std::function<void(std::string_view)>;
  using EventHandler = std::function<void(const Json& event, const std::string& id)>;

  ApiClient(Endpoint endpoint, const StopSignal* stop);
  ~ApiClient();

  /// Sends the request with a new idempotency key, so that it can be sent again if the server is
  /// busy or restarts. An empty answer is null.
  Json call(ApiRequest request);

  /// Like call(), but never retries.
  Json call_once(ApiRequest request);

  /// As call(), for an answer that is not JSON.
  std::string call_for_bytes(ApiRequest request);

  /// Hands over the items of a paged list, or returns them all. A list that lacks a node is
  /// refused, since a name could then seem to mean another sandbox. With `lack`, that gets the
  /// words instead.
  void for_each(const std::string& path, const std::function<void(const Json&)>& visit,
                std::string* lack = nullptr);
  std::vector<Json> list(const std::string& path, std::string* lack = nullptr);

  /// Hands over the answer to a GET as it arrives.
  void download(const std::string& path, const Receiver& receive);

  /// Reads a stream of server-sent events until it ends.
  void follow(const std::string& path, const std::string& token, const std::string& last_event_id,
              const EventHandler& handle);

  /// Runs `attempt` again for as long as the server is busy. It retries for half a minute if the
  /// server has gone away, or blames another node, etcd or S3. It does not retry a server that has
  /// never answered.
  void persist(const std::function<void()>& attempt);

 private:
  void add_usual_headers(ApiRequest& request) const;
  void transfer(const std::string& url, const ApiRequest& request, const Receiver& receive);

  Endpoint endpoint_;
  const StopSignal* stop_;
  void* connections_;
};

}  // namespace airlock::cli
