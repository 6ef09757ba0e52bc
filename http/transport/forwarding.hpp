#pragma once

#include "http/transport/answer_reader.hpp"
#include "http/transport/wire.hpp"

namespace airlock::http {

std::string head_text(std::string start_line, const Headers& headers);
std::string as_chunk(std::string_view bytes);

/// Throws if the client hangs up, and otherwise never returns.
Task<void> watch_for_hang_up(asio::ip::tcp::socket& socket);

/// How a forwarded request and its response are rewritten. The hooks see only end-to-end headers.
struct Forwarding {
  std::string target;
  std::function<void(Headers&)> revise_request;
  std::function<void(int status, Headers&)> revise_response;
  /// If set, the answer's body is gathered for it, and must be small.
  std::function<std::string(std::string)> revise_body;
  /// If set, it is awaited before the end of a streamed answer is passed on.
  std::function<Task<void>()> before_end;
};

/// Passes one request with a streamed body to a server that is not trusted, and its answer back.
/// Both are parsed and framed anew, so neither side can slip in a second message.
class Exchange {
 public:
  Exchange(const Request& request, Wire& client, const Forwarding& forwarding)
      : request_(request), client_(client), forwarding_(forwarding) {}

  /// Carries the bytes on `thread`, and calls the hooks on the caller's. Throws `operation_failed`
  /// if the server's answer is not good HTTP.
  Task<void> run(ByteStream& server, Executor thread);

  /// Once the response has begun, a failure can be reported only by cutting the connection.
  [[nodiscard]] bool has_begun_answer() const { return begun_; }
  [[nodiscard]] bool leaves_client_reusable() const { return reusable_; }

 private:
  [[nodiscard]] std::string request_head() const;
  [[nodiscard]] bool asks_for_upgrade() const;
  Task<void> carry(std::string head, ByteStream& server);
  Task<void> send_body(ByteStream& server);
  Task<void> relay_answer(AnswerReader& answer);
  Task<void> send_head(AnswerReader& answer, Headers framing);
  Task<void> write(std::string bytes);

  const Request& request_;
  Wire& client_;
  const Forwarding& forwarding_;
  Executor hooks_thread_;
  bool begun_ = false;
  bool reusable_ = false;
};

}  // namespace airlock::http
