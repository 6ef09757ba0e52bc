#pragma once

#include "network/gateway_context.hpp"
#include "network/http/body_mask.hpp"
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
  void take_answer(int status, Headers& headers, bool has_body);
  /// What the answer's body has to go through. Null if it can pass as it is.
  [[nodiscard]] BodyMask* body_mask() const { return body_mask_.get(); }

  [[nodiscard]] const SecretTexts& secrets() const { return added_.secrets; }
  void mask(Headers& headers) const;

 private:
  void choose_body_mask(int status, const Headers& headers);
  void record(int status);

  const HttpScope& scope_;
  std::optional<InterceptedRequests> row_;  ///< Until it has been recorded.
  std::optional<Refusal> refusal_;
  AddedCredentials added_;
  std::unique_ptr<BodyMask> body_mask_;
};

}  // namespace airlock::net
