#pragma once

#include "http/credentials.hpp"
#include "http/e2b/envd_call.hpp"
#include "http/e2b/signer_search.hpp"

namespace airlock::http::e2b {

/// Stands in for E2B's agent: checks a request's right to its sandbox, wakes that if it may, and
/// answers on the request's route.
class Envd {
 public:
  Envd(const Core& core, const Credentials& credentials);

  /// Serves a request that names `sandbox`, which may be in any state.
  Task<Response> serve(const Request& request, Sandbox sandbox, Served& served) const;

  /// Serves a signed URL, which names no sandbox.
  Task<Response> serve_signed(const Request& request, Served& served) const;

 private:
  [[nodiscard]] const EnvdRoute& route_of(const Request& request) const;
  /// `signer` is set if the request's signature has been checked.
  Task<Response> serve(const Request& request, Sandbox sandbox, const ApiToken* signer,
                       Served& served) const;
  Task<const ApiToken*> authorize(const Request& request, const Sandbox& sandbox) const;

  const Core& core_;
  const Credentials& credentials_;
  mutable SignerSearch signers_{core_, credentials_};
  std::vector<EnvdRoute> routes_;
};

bool is_signed_url(const Request& request);
/// Whether the request's URL was signed with this token, even if the signature has expired.
bool has_signature_of(const Request& request, const std::string& access_token);

/// The API token from which the request's X-Access-Token was derived. Throws `unauthorized`.
const ApiToken& require_access_token(const Credentials& credentials, const Request& request,
                                     std::string_view sandbox);

}  // namespace airlock::http::e2b
