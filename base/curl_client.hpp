#pragma once

#include <thread>

#include "base/async.hpp"
#include "base/time.hpp"

namespace airlock {

/// PEM files. Without `authority`, the system's authorities are trusted.
struct TlsFiles {
  std::string authority;
  std::string certificate;
  std::string key;
};

struct CurlSettings {
  TlsFiles tls;
  std::string signature_scope;  ///< As CURLOPT_AWS_SIGV4 takes it. Empty: requests are not signed.
};

struct UrlParts {
  std::string origin;  ///< The scheme, the host and the port.
  std::string host;    ///< With no brackets.
  int port = 0;
};

/// As a request will read it. Empty unless it is an http or https URL.
std::optional<UrlParts> parse_http_url(const std::string& url);

/// An HTTP proxy, for CONNECT.
struct CurlTunnel {
  std::string host;
  int port = 0;
  std::string authorization;  ///< A whole header line, or empty.
};

struct CurlRequest {
  std::string method;
  std::string url;
  std::vector<std::string> headers;
  std::string body;
  Duration timeout{0};  ///< Zero: no limit.
  Duration connect_timeout{2000};
  Duration silence_max{0};  ///< How long no byte may pass. Zero: no limit.
  bool may_repeat = true;   ///< Whether it may be sent again when a kept connection breaks.
  bool is_stream = false;   ///< Whether the body is wanted as it arrives.
  bool wants_only_status = false;
  std::string address;  ///< To connect to, in place of the URL's host.
  std::optional<CurlTunnel> tunnel;
  std::string key_id;  ///< This and the next sign it, if the client has a `signature_scope`.
  std::string secret_key;
};

struct CurlReply {
  bool has_ended = false;
  std::string failure;  ///< Why the transfer failed. Empty if it has not.
  bool was_sent = false;
  long status = 0;
  std::map<std::string, std::string> headers;  ///< By their names in lower case.
  std::string body;
};

struct CurlTransfer;
struct CurlQueue;

/// A request under way. Destroying it cancels the request.
class CurlCall {
 public:
  CurlCall(const Executor& io, std::shared_ptr<CurlQueue> queue,
           std::shared_ptr<CurlTransfer> transfer);
  CurlCall(const CurlCall&) = delete;
  CurlCall& operator=(const CurlCall&) = delete;
  ~CurlCall();

  /// The reply as far as it has arrived. The caller may consume bytes from its body.
  CurlReply reply;
  Condition changed;

 private:
  std::shared_ptr<CurlQueue> queue_;
  std::shared_ptr<CurlTransfer> transfer_;
};

/// HTTP/1.1 over kept connections, on a thread of its own. No request waits for another. It uses no
/// proxy unasked, and follows no redirect. For the I/O thread only, and it must end before that
/// does.
class CurlClient {
 public:
  CurlClient(Executor io, CurlSettings settings);
  CurlClient(const CurlClient&) = delete;
  CurlClient& operator=(const CurlClient&) = delete;
  ~CurlClient();

  std::unique_ptr<CurlCall> begin(CurlRequest request);
  /// Waits for the whole reply. Throws only if cancelled; see CurlReply::failure for the rest.
  Task<CurlReply> send(CurlRequest request);

 private:
  Executor io_;
  CurlSettings settings_;
  std::shared_ptr<CurlQueue> queue_;
  std::thread thread_;
};

}  // namespace airlock
