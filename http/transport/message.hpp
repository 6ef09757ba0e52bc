#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/async.hpp"
#include "events/event.hpp"

/// Requests and responses with no Beast type in them, since Beast is slow to compile.
namespace airlock::http {

/// Returns the next part of a body, or nothing at its end. Throws if the rest does not come.
using BodyReader = std::function<Task<std::string>()>;

/// How a request's body is to be read, which its head decides.
struct BodyPlan {
  std::uint64_t bytes_max = 2 * 1024 * 1024;
  bool streamed = false;
  bool forwarded = false;  ///< The target is another server's to judge, so it need not parse.
};

struct Wire;

/// How the names of headers were written, by their lower case.
using Spellings = std::map<std::string, std::string, std::less<>>;

/// Marks the request for the rest of a stream, which leaves out the events that open one.
inline constexpr std::string_view resumes_header = "airlock-resumes";

struct Request {
  std::string method;
  std::string target;             ///< As it was sent.
  std::vector<std::string> path;  ///< Decoded segments.
  std::map<std::string, std::string, std::less<>> query;
  /// By lower-case name. The values of a repeated header are joined with commas.
  std::map<std::string, std::string, std::less<>> headers;
  Spellings spellings;  ///< Only if it is forwarded.
  std::string body;
  BodyReader read_body;  ///< Replaces `body` if that is streamed. Valid until the response is sent.

  Wire* connection = nullptr;  ///< Valid until the response is sent.
  std::string client_address;  ///< That of the client itself, also if a node has passed it on.
  /// Returns once the request's sandbox has left this node. Empty if it cannot.
  std::function<Task<void>()> await_departure;

  /// Lets a streamed body fall silent for any time.
  std::function<void()> allow_stalls;
  /// Counts the request, until its answer's end, among those that a tenant has open. Throws
  /// `rate_limited` if that has too many.
  std::function<void(const std::string& tenant)> charge_to = [](const std::string& /*tenant*/) {};

  std::function<void(const std::string& tenant, const std::string& id)> on_begun;  ///< See Caller.

  /// A query parameter. Empty if it is absent or blank.
  [[nodiscard]] std::optional<std::string> parameter(std::string_view name) const {
    const auto found = query.find(name);
    return found == query.end() || found->second.empty() ? std::nullopt
                                                         : std::optional(found->second);
  }

  [[nodiscard]] std::optional<std::string_view> header(std::string_view name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? std::nullopt : std::optional<std::string_view>(found->second);
  }
};

/// Sends the next part of a body. It returns once the client has room for it.
using BodyWriter = std::function<Task<void>(std::string)>;

/// What logs and metrics say about a request.
struct Served {
  const char* api = "none";
  std::string route = "unknown";  ///< Its method and pattern.
  std::string tenant;
  Cause cause;
  std::string sandbox;
  std::string fault;  ///< Set if the server itself has failed.
};

struct Response {
  int status = 200;
  std::vector<std::pair<std::string, std::string>> headers;
  std::string body;
  /// If set, it makes the body. It is cancelled when the client goes away.
  std::function<Task<void>(BodyWriter)> stream;
  std::optional<std::uint64_t> stream_bytes;  ///< The stream's length, if known in advance.
  bool resets_if_cut = false;  ///< Otherwise a stream that fails just closes the connection.
  /// Set if another node can go on with the stream once its sandbox has moved there. It turns a
  /// copy of the request into the one for the rest. Server-sent events get a Last-Event-ID besides.
  std::function<void(Request&)> resume;
  /// Whether such a stream has begun its last events, which need nothing more of the sandbox.
  std::function<bool()> is_ending;
  /// How long the connection may then be idle, if that is longer than the server's timeout.
  std::chrono::seconds idle_time{};
  /// If set, it answers in place of all of the above. It returns whether it has left the
  /// connection fit for another request. `status` is then for the log, and 0 if yet unknown.
  std::function<Task<bool>(Wire&)> take_over;
  Served served;
};

class Handler {
 public:
  virtual ~Handler() = default;
  [[nodiscard]] virtual BodyPlan plan_body(const Request& head) const = 0;
  /// The tenant whose API token the request has. Empty if it has none.
  [[nodiscard]] virtual std::string tenant_of(const Request& /*head*/) const { return {}; }
  virtual Task<Response> handle(Request request) = 0;
  /// The answer to a request that could not be read. `request` holds as much as could.
  virtual Response refuse(const Request& request, int status, std::string message) = 0;
};

}  // namespace airlock::http
