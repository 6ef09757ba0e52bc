#pragma once

#include "network/gateway_context.hpp"
#include "network/http/credentials.hpp"

namespace airlock::net {

/// One HTTP connection between a guest and a server.
struct HttpScope {
  GatewayContext& context;
  Wakeup& wakeup;
  Stream& guest;
  Stream& server;
  std::optional<Site> site;  ///< Set if the connection is intercepted.
  /// Records the name that a request asks for, and throws unless it is allowed.
  std::function<void(const std::string&)> require_allowed;
};

/// What the gateway does to one request and its answer, in either version of HTTP.
class Exchange {
 public:
  /// Checks the request, and adds its credentials. Throws if its host is not allowed.
  Exchange(const HttpScope& scope, RequestHead& request);
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  ~Exchange();

  /// If it is set, the request or its answer must not pass.
  [[nodiscard]] const std::optional<Refusal>& refusal() const { return refusal_; }

  /// For the head of the final answer, or of a switch of protocols. Check refusal() afterwards.
  void take_answer(int status, Headers& headers);
  void mask(Headers& headers) const;
  void mask(std::string& text) const { added_.secrets.mask(text); }

  /// Whether the answer's body has to go through pass().
  [[nodiscard]] bool masks_body() const { return !added_.secrets.empty(); }
  using Sink = std::function<void(std::string_view)>;
  /// Gives `sink` what can be sent now. Throws if a secret is there that cannot be masked.
  void pass(std::string_view body, const Sink& sink);
  /// Call it when the server has sent no more for now. Returns whether `sink` got anything.
  bool pass_overdue(const Sink& sink);
  void end_body(const Sink& sink) { sink(masker_.release()); }

 private:
  class CompressedBody;

  void record(int status);

  const HttpScope& scope_;
  std::optional<InterceptedRequests> row_;  ///< Until it has been recorded.
  std::optional<Refusal> refusal_;
  AddedCredentials added_;
  Masker masker_{added_.secrets};
  std::unique_ptr<CompressedBody> compressed_;
  /// How long the end of a piece may wait for the next. No value: until that comes.
  std::optional<SteadyClock::duration> hold_time_;
  SteadyClock::time_point release_at_;
};

}  // namespace airlock::net
