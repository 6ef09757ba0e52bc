#pragma once

#include "http/e2b/envd_call.hpp"

/// The Connect protocol, with its JSON codec and no compression.
namespace airlock::http::e2b {

inline constexpr std::size_t message_bytes_max = 16 * 1024 * 1024;

/// A refusal with a Connect code that no Errc stands for, such as `already_exists`.
class ConnectError : public Failure {
 public:
  ConnectError(const std::string& code, std::string message)
      : Failure(Errc::invalid_request, std::move(message), {{"connect_code", code}}) {}
};

/// The request of a unary call or of a server stream.
Task<Json> read_message(const EnvdCall& call);

/// The messages of a client's stream, each as soon as it is whole.
class MessageReader {
 public:
  explicit MessageReader(const Request& request) : request_(request) {}

  /// The next message, or nothing at the end of the stream.
  Task<std::optional<Json>> next();

 private:
  Task<bool> fill(std::size_t bytes);

  const Request& request_;
  std::string unread_;
};

/// The call's timeout, from the Connect-Timeout-Ms header.
std::optional<Duration> deadline_of(const Request& request);
Error deadline_exceeded();

/// Sends messages that are JSON text already. It returns once the client has room for them.
using SendMessages = std::function<Task<void>(std::vector<std::string>)>;

/// A server stream of what `produce` sends. That runs after the route has returned, so it must own
/// what it uses. Its end or its refusal, or else the call's deadline, ends the stream. After the
/// first message, silence is broken with `keep_alive`. If the sandbox stops running, the connection
/// is cut, which is how the SDKs expect to learn of it.
Response stream_response(const EnvdCall& call, std::string keep_alive,
                         std::function<Task<void>(SendMessages)> produce);

/// One message of a stream, as it is sent.
std::string message_frame(std::string_view json);

/// The answer to a client's stream.
Response single_message_response(const Json& message);

Response connect_error_response(const Error& error, EnvdStyle style);

}  // namespace airlock::http::e2b
