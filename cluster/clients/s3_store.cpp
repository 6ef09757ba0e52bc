#include "cluster/clients/s3_store.hpp"

#include <fmt/core.h>

#include "base/crypto.hpp"
#include "cluster/clients/s3_documents.hpp"

namespace airlock::cluster {
namespace {

constexpr int s3_requests_at_once = 32;
constexpr int s3_attempts_max = 3;
constexpr Duration s3_retry_delay{200};
constexpr Duration s3_timeout{120000};
constexpr Duration s3_silence_max{10000};
constexpr Duration s3_connect_timeout{3000};
constexpr const char* digest_header = "x-amz-meta-sha256";

Failure s3_unavailable(const std::string& why) {
  return {Errc::service_unavailable,
          "the object store (S3) is unavailable: " + why,
          {{"service", "s3"}}};
}

// libcurl 7.88 signs a URL as it is given, so that must be in the signature's canonical form.
std::string uri_encoded(std::string_view text, std::string_view also_plain = "") {
  std::string encoded;
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    const bool is_plain = (byte < 0x80 && std::isalnum(byte) != 0) ||
                          std::string_view("-._~").find(letter) != std::string::npos ||
                          also_plain.find(letter) != std::string::npos;
    encoded += is_plain ? std::string(1, letter) : fmt::format("%{:02X}", byte);
  }
  return encoded;
}

// AWS's certificate does not cover a bucket with a dot as part of the host name.
std::string bucket_url_of(const S3Settings& settings) {
  if (!settings.endpoint.empty()) return settings.endpoint + '/' + settings.bucket;
  const std::string host = "s3." + settings.region + ".amazonaws.com";
  return settings.bucket.find('.') == std::string::npos ? "https://" + settings.bucket + '.' + host
                                                        : "https://" + host + '/' + settings.bucket;
}

}  // namespace

S3Store::S3Store(const Runtime& runtime, S3Settings settings)
    : runtime_(runtime),
      settings_(std::move(settings)),
      bucket_url_(bucket_url_of(settings_)),
      client_(runtime.io, {.tls = {.authority = settings_.authority_file},
                           .signature_scope = "aws:amz:" + settings_.region + ":s3",
                           .key_id = settings_.key_id,
                           .secret_key = settings_.secret_key}),
      requests_(runtime.io, s3_requests_at_once) {}

std::string S3Store::url_of(const std::string& name) const {
  return bucket_url_ + '/' + uri_encoded(settings_.prefix + name, "/");
}

Task<std::string> S3Store::digest_of(const std::string& bytes) {
  co_return co_await blocking(runtime_.pool, [&] { return to_hex(sha256(bytes)); });
}

Task<CurlReply> S3Store::send(CurlRequest request) {
  // S3 requires x-amz-content-sha256, and libcurl 7.88 does not add it.
  const std::string digest = co_await digest_of(request.body);
  request.headers.push_back("x-amz-content-sha256: " + digest);
  if (request.method == "PUT") request.headers.push_back(digest_header + (": " + digest));
  if (!settings_.session_token.empty()) {
    request.headers.push_back("x-amz-security-token: " + settings_.session_token);
  }
  request.timeout = s3_timeout;
  request.connect_timeout = s3_connect_timeout;
  request.silence_max = s3_silence_max;
  const Semaphore::Guard lock = co_await runtime_.clock.within(
      s3_timeout, requests_.acquire(), s3_unavailable("too many calls wait for it").error());
  for (int attempts = 1;; ++attempts) {
    CurlReply reply = co_await client_.send(request);
    if (!reply.failure.empty()) throw s3_unavailable(reply.failure);
    if (reply.status / 100 == 2) co_return reply;
    const S3Refusal refusal = read_s3_refusal(reply.body);
    if (refusal.code == "NoSuchKey" && request.method != "PUT") co_return reply;
    // S3 answers 500 or 503 now and then, and asks its clients to try again.
    if (reply.status / 100 != 5 || attempts == s3_attempts_max) {
      throw s3_unavailable(fmt::format("{} answered {} {}: {}", bucket_url_, reply.status,
                                       refusal.code, refusal.message));
    }
    co_await runtime_.clock.sleep(attempts * s3_retry_delay);
  }
}

Task<void> S3Store::put(std::string name, std::string bytes) {
  co_await send({.method = "PUT",
                 .url = url_of(name),
                 .headers = {"Content-Type: application/octet-stream"},
                 .body = std::move(bytes)});
}

Task<std::optional<std::string>> S3Store::get(std::string name) {
  CurlReply reply = co_await send({.method = "GET", .url = url_of(name)});
  if (reply.status / 100 != 2) co_return std::nullopt;
  if (co_await digest_of(reply.body) != reply.headers[digest_header]) {
    throw Failure(Errc::failed_precondition,
                  "the object " + settings_.prefix + name +
                      " in the object store (S3) is damaged: it does not match its digest");
  }
  co_return std::move(reply.body);
}

Task<std::vector<std::string>> S3Store::list(std::string prefix) {
  // The parameters are in the order of their names, as the signature needs them.
  const std::string query = "list-type=2&prefix=" + uri_encoded(settings_.prefix + prefix);
  std::vector<std::string> names;
  std::string continuation;
  do {
    const std::string next =
        continuation.empty() ? "" : "continuation-token=" + uri_encoded(continuation) + '&';
    const CurlReply reply =
        co_await send({.method = "GET", .url = fmt::format("{}/?{}{}", bucket_url_, next, query)});
    const std::optional<S3Listing> page =
        co_await blocking(runtime_.pool, [&] { return read_s3_listing(reply.body); });
    if (!page) throw s3_unavailable(bucket_url_ + " did not answer with a list of objects");
    for (const std::string& key : page->keys) names.push_back(key.substr(settings_.prefix.size()));
    continuation = page->continuation;
  } while (!continuation.empty());
  std::ranges::sort(names);  // Some servers sort within each folder only.
  co_return names;
}

Task<void> S3Store::remove(std::string name) {
  co_await send({.method = "DELETE", .url = url_of(name)});
}

}  // namespace airlock::cluster
