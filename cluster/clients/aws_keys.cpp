#include "cluster/clients/aws_keys.hpp"

#include <boost/algorithm/string/trim.hpp>

#include "base/json.hpp"
#include "base/time_text.hpp"
#include "cluster/clients/aws_documents.hpp"

namespace airlock::cluster {
namespace {

constexpr Duration key_source_timeout{5000};
constexpr Duration key_retry_delay{1000};
// EC2 has the next key ready five minutes before the last one expires.
constexpr Duration key_renewal_lead = std::chrono::minutes(5);

[[noreturn]] void refuse_key(const std::string& why) {
  throw Failure(Errc::service_unavailable, why);
}

/// It is bound for a header.
std::string one_line(std::string text, const std::string& what) {
  boost::trim(text);
  if (text.empty() || text.find_first_of("\r\n") != std::string::npos)
    refuse_key(what + " is empty, or has several lines");
  return text;
}

AwsKey key_in_json(const std::string& text) {
  // The parser's own complaint could quote the secret.
  const Json answer = Json::parse(text, nullptr, false);
  if (!answer.is_object()) refuse_key("its source has not answered with JSON");
  return {one_line(answer.value("AccessKeyId", ""), "AccessKeyId"),
          one_line(answer.value("SecretAccessKey", ""), "SecretAccessKey"),
          one_line(answer.value("Token", ""), "Token"), parse_time(answer.value("Expiration", ""))};
}

}  // namespace

AwsKeys::AwsKeys(const Runtime& runtime, AwsKeySource source, std::string authority_file)
    : runtime_(runtime),
      source_(std::move(source)),
      client_(runtime.io, {.tls = {.authority = std::move(authority_file)}}),
      renewing_(runtime.io, 1) {}

bool AwsKeys::has_good_key() const {
  return key_ && runtime_.clock.now() < key_->expires_at.value_or(Instant::max());
}

// While the key is good, only the caller that renews it waits for the source.
Task<AwsKey> AwsKeys::current() {
  if (!has_good_key() || runtime_.clock.now() >= renew_at_) co_await renew();
  // S3 may still take a key that seems to have expired, as when EC2 has no newer one.
  if (!has_good_key() && trouble_) refuse_key("there is no key for it: " + trouble_->message);
  co_return key_.value();
}

Task<void> AwsKeys::renew() {
  Clock& clock = runtime_.clock;
  const std::uint64_t tries_before = tries_;
  renew_at_ = clock.now() + 3 * key_source_timeout;
  const Semaphore::Guard alone = co_await renewing_.acquire();
  const auto fetch_key = [&]() -> Task<void> {
    key_ = co_await std::visit([&](const auto& source) { return fetch(source); }, source_);
  };
  // One that has waited for another's try shares its outcome.
  if (tries_ == tries_before) {
    const std::optional<Error> error = co_await error_from(fetch_key());
    trouble_ = error;
    tried_at_ = clock.now();
    ++tries_;
  }
  renew_at_ = tried_at_ + key_retry_delay;
  if (trouble_ || !key_) co_return;
  if (!key_->expires_at) {
    renew_at_ = Instant::max();
  } else {
    // The source may hand out the same key for a while, so the tries close in on its end.
    const Duration left = *key_->expires_at - tried_at_;
    renew_at_ = std::max(renew_at_, *key_->expires_at - std::min(key_renewal_lead, left / 2));
  }
}

void AwsKeys::distrust() { renew_at_ = std::min(renew_at_, tried_at_ + key_retry_delay); }

Task<std::string> AwsKeys::ask(CurlRequest request) {
  const std::string url = parse_http_url(request.url).value().origin;  // With no password.
  request.timeout = key_source_timeout;
  CurlReply reply = co_await client_.send(std::move(request));
  if (!reply.failure.empty()) refuse_key(url + ": " + reply.failure);
  if (reply.status != 200) {
    refuse_key(
        fmt::format("{} answered {}: {}", url, reply.status, read_aws_refusal(reply.body).message));
  }
  co_return std::move(reply.body);
}

// Kubernetes replaces the file before its token expires.
Task<std::string> AwsKeys::read_token(Path file) {
  const std::optional<std::string> text =
      co_await blocking(runtime_.pool, [&] { return read_file(file); });
  if (!text) refuse_key("there is no file " + file.string());
  co_return one_line(*text, file.string());
}

Task<AwsKey> AwsKeys::fetch(AwsKey fixed) { co_return fixed; }

Task<AwsKey> AwsKeys::fetch(AwsWebIdentity identity) {
  const std::string form = fmt::format(
      "Action=AssumeRoleWithWebIdentity&Version=2011-06-15&RoleArn={}&RoleSessionName={}&"
      "WebIdentityToken={}",
      uri_encoded(identity.role_arn), uri_encoded(identity.session_name),
      uri_encoded(co_await read_token(identity.token_file)));
  std::map<std::string, std::string> fields =
      read_assumed_role(co_await ask({.method = "POST", .url = identity.sts_url, .body = form}));
  co_return AwsKey{one_line(fields["AccessKeyId"], "AccessKeyId"),
                   one_line(fields["SecretAccessKey"], "SecretAccessKey"),
                   one_line(fields["SessionToken"], "SessionToken"),
                   parse_time(fields["Expiration"])};
}

Task<AwsKey> AwsKeys::fetch(AwsProfile profile) {
  std::optional<AwsKey> key =
      co_await blocking(runtime_.pool, [&] { return read_aws_profile(profile); });
  if (!key) refuse_key(profile.file.string() + " no longer has one");
  co_return std::move(*key);
}

Task<AwsKey> AwsKeys::fetch(AwsContainerAgent agent) {
  CurlRequest request{.method = "GET", .url = agent.url};
  if (!agent.token_file.empty()) agent.token = co_await read_token(agent.token_file);
  if (!agent.token.empty()) request.headers = {"Authorization: " + agent.token};
  co_return key_in_json(co_await ask(std::move(request)));
}

Task<AwsKey> AwsKeys::fetch(AwsInstanceRole role) {
  CurlRequest request{.method = "PUT",
                      .url = role.metadata_url + "/latest/api/token",
                      .headers = {"X-aws-ec2-metadata-token-ttl-seconds: 60"}};
  std::string token;
  const auto open = [&]() -> Task<void> { token = one_line(co_await ask(request), "its token"); };
  if (const std::optional<Error> error = co_await error_from(open())) {
    refuse_key("AWS_ACCESS_KEY_ID is not set, and no instance's role was found, as " +
               error->message);
  }
  request = {.method = "GET",
             .url = role.metadata_url + "/latest/meta-data/iam/security-credentials/",
             .headers = {"X-aws-ec2-metadata-token: " + token}};
  const std::string name = one_line(co_await ask(request), "the instance's role");
  request.url += uri_encoded(name, "+=,@");
  co_return key_in_json(co_await ask(std::move(request)));
}

}  // namespace airlock::cluster
