#pragma once

#include <map>
#include <string>
#include <vector>

#include "events/support/async.hpp"

/// Requests and responses with no Beast type in them, since Beast is slow to compile.
namespace airlock::http {

struct Request {
  std::string method;
  std::vector<std::string> path;  ///< Decoded segments.
  std::map<std::string, std::string, std::less<>> query;
  /// By lower-case name. The values of a repeated header are joined with commas.
  std::map<std::string, std::string, std::less<>> headers;
  std::string body;

  [[nodiscard]] std::optional<std::string_view> header(std::string_view name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? std::nullopt : std::optional<std::string_view>(found->second);
  }
};

/// Sends the next part of a body. It returns once the client has room for it.
using BodyWriter = std::function<Task<void>(std::string)>;

struct Response {
  int status = 200;
  std::vector<std::pair<std::string, std::string>> headers;
  std::string body;
  /// If set, it makes the body. It is cancelled when the client goes away.
  std::function<Task<void>(BodyWriter)> stream;
};

class Handler {
 public:
  virtual ~Handler() = default;
  virtual Task<Response> handle(Request request) = 0;
  /// The answer to a request that could not be read. `request` holds as much as could.
  virtual Response refuse(const Request& request, int status, std::string message) = 0;
};

}  // namespace airlock::http
