#include "cluster/clients/s3_store.hpp"

#include <fmt/core.h>

#include "base/crypto.hpp"
#include "cluster/clients/aws_documents.hpp"
#include "cluster/wrong_settings.hpp"

namespace airlock::cluster {
namespace {

constexpr int s3_requests_at_once = 32;
constexpr int s3_attempts_max = 4;
constexpr Duration s3_retry_delay{100};
constexpr Duration s3_timeout{120000};
constexpr Duration s3_silence_max{10000};
constexpr Duration s3_connect_timeout{3000};
constexpr const char* digest_header = "x-amz-meta-sha256";

Failure s3_unavailable(const std::string& why) {
  return {Errc::service_unavailable,
          "the object store (S3) is unavailable: " + why,
          {{"service", "s3"}}};
}

// AWS's certificate does not cover a bucket with a dot as part of the host name.
std::string bucket_url_of(const S3Settings& settings) {
  if (std::string url = settings.endpoint; !url.empty()) {
    return settings.has_bucket_in_host ? url.insert(url.find("//") + 2, settings.bucket + '.')
                                       : url + '/' + settings.bucket;
  }
  const std::string host = "s3." + aws_domain_of(settings.region);
  return settings.bucket.find('.') == std::string::npos ? "https://" + settings.bucket + '.' + host
                                                        : "https://" + host + '/' + settings.bucket;
}

/// S3 gives these now and then, and asks its clients to try again.
bool is_passing_trouble(const CurlReply& reply, const AwsRefusal& refusal) {
  return !reply.failure.empty() || reply.status / 100 == 5 || reply.status == 408 ||
         reply.status == 429 || refusal.code == "RequestTimeout";
}

bool is_refused_key(const AwsRefusal& refusal) {
  constexpr std::array codes{"ExpiredToken", "InvalidToken", "TokenRefreshRequired",
                             "InvalidAccessKeyId", "SignatureDoesNotMatch"};
  return std::ranges::count(codes, refusal.code) > 0;
}

/// It doubles, and half of it is random, so that calls which failed together come back apart.
Duration s3_retry_delay_after(int attempts) {
  const Duration most = s3_retry_delay * (1 << attempts);
  return most / 2 + most * static_cast<unsigned char>(random_bytes(1)[0]) / (2 * UINT8_MAX);
}

}  // namespace

S3Store::S3Store(const Runtime& runtime, S3Settings settings)
    : runtime_(runtime),
      settings_(std::move(settings)),
      bucket_url_(bucket_url_of(settings_)),
      keys_(runtime, settings_.key_source, settings_.authority_file),
      client_(runtime.io, {.tls = {.authority = settings_.authority_file},
                           .signature_scope = "aws:amz:" + settings_.region + ":s3"}),
      requests_(runtime.io, s3_requests_at_once) {}

std::string S3Store::address_of(const std::string& name) const {
  return fmt::format("s3://{}/{}{}", settings_.bucket, settings_.prefix, name);
}

std::string S3Store::url_of(const std::string& name) const {
  return bucket_url_ + '/' + uri_encoded(settings_.prefix + name, "/");
}

Task<CurlReply> S3Store::sign_and_send(CurlRequest request) {
  AwsKey key;
  const auto fetch = [&]() -> Task<void> { key = co_await keys_.current(); };
  if (const std::optional<Error> error = co_await error_from(fetch()))
    throw s3_unavailable(error->message);
  request.key_id = std::move(key.id);
  request.secret_key = std::move(key.secret);
  if (!key.session_token.empty())
    request.headers.push_back("x-amz-security-token: " + key.session_token);
  co_return co_await client_.send(std::move(request));
}

Task<CurlReply> S3Store::send(CurlRequest request) {
  co_await blocking(runtime_.pool, [&] {
    // S3 requires x-amz-content-sha256, and libcurl 7.88 does not add it.
    const std::string digest = to_hex(sha256(request.body));
    request.headers.push_back("x-amz-content-sha256: " + digest);
    if (request.method != "PUT") return;
    request.headers.push_back(digest_header + (": " + digest));
    // A bucket with Object Lock requires a checksum, and this is the one that all servers know.
    request.headers.push_back("Content-MD5: " + to_base64(md5(request.body)));
  });
  request.timeout = s3_timeout;
  request.connect_timeout = s3_connect_timeout;
  request.silence_max = s3_silence_max;
  const Semaphore::Guard lock = co_await runtime_.clock.within(
      s3_timeout, requests_.acquire(), s3_unavailable("too many calls wait for it").error());
  for (int attempts = 1;; ++attempts) {
    CurlReply reply = co_await sign_and_send(request);
    if (reply.failure.empty() && reply.status / 100 == 2) co_return reply;
    const AwsRefusal refusal = read_aws_refusal(reply.failure.empty() ? reply.body : "");
    if (refusal.code == "NoSuchKey" && request.method != "PUT") co_return reply;
    if (const std::string& region = reply.headers["x-amz-bucket-region"];
        (reply.status == 301 || reply.status == 400) && !region.empty() &&
        region != settings_.region) {
      throw wrong_settings(fmt::format("the bucket {} is in {}, and not in {}; set AWS_REGION",
                                       settings_.bucket, region, settings_.region));
    }
    // A role whose sessions have been revoked gets the second.
    if (is_refused_key(refusal) || refusal.code == "AccessDenied") keys_.distrust();
    if (attempts == s3_attempts_max ||
        !(is_passing_trouble(reply, refusal) || is_refused_key(refusal))) {
      throw s3_unavailable(!reply.failure.empty()
                               ? reply.failure
                               : fmt::format("{} answered {} {}: {}", bucket_url_, reply.status,
                                             refusal.code, refusal.message));
    }
    co_await runtime_.clock.sleep(s3_retry_delay_after(attempts));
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
  const auto digest = [&] { return to_hex(sha256(reply.body)); };
  if (co_await blocking(runtime_.pool, digest) != reply.headers[digest_header]) {
    throw Failure(Errc::failed_precondition,
                  "the object " + address_of(name) + " is damaged: it does not match its digest");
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
