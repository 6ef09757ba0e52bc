#include "cluster/clients/aws_key_source.hpp"

#include <unistd.h>

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/predicate.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <boost/asio/ip/address.hpp>
#include <sstream>

#include "base/byte_order_mark.hpp"
#include "base/curl_client.hpp"
#include "cluster/wrong_settings.hpp"

namespace airlock::cluster {
namespace {

constexpr const char* ecs_agent_host = "169.254.170.2";

/// The values of two variables, of which neither is of use alone.
std::pair<std::string, std::string> aws_variables(const char* one, const char* other) {
  std::pair values(aws_variable(one), aws_variable(other));
  if (values.first.empty() == values.second.empty()) return values;
  throw wrong_settings(fmt::format("set both {} and {}, or neither", one, other));
}

std::string aws_url(const char* name, const std::string& fallback = "") {
  std::string url = aws_variable(name, fallback);
  if (!url.empty() && !parse_http_url(url))
    throw wrong_settings(fmt::format("{} must be an http or https URL", name));
  return url;
}

/// The agent's token may cross no network in the clear.
bool is_safe_agent_url(const std::string& url) {
  const UrlParts parts = parse_http_url(url).value();
  constexpr std::array local_hosts{"localhost", ecs_agent_host, "169.254.170.23", "fd00:ec2::23"};
  boost::system::error_code is_name;
  return parts.origin.starts_with("https:") || std::ranges::count(local_hosts, parts.host) > 0 ||
         asio::ip::make_address(parts.host, is_name).is_loopback();
}

std::optional<AwsContainerAgent> find_container_agent() {
  const std::string path = aws_variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
  const std::string url = path.empty() ? aws_url("AWS_CONTAINER_CREDENTIALS_FULL_URI")
                                       : fmt::format("http://{}{}", ecs_agent_host, path);
  if (url.empty()) return std::nullopt;
  if (!parse_http_url(url) || !is_safe_agent_url(url)) {
    throw wrong_settings(
        "AWS_CONTAINER_CREDENTIALS_FULL_URI must be https, or on loopback, or that of ECS's or "
        "EKS's agent");
  }
  return AwsContainerAgent{url, aws_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN"),
                           aws_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE")};
}

std::optional<AwsProfile> find_profile() {
  const std::string named = aws_variable("AWS_PROFILE");
  AwsProfile profile{
      aws_variable("AWS_SHARED_CREDENTIALS_FILE", aws_variable("HOME") + "/.aws/credentials"),
      named.empty() ? "default" : named};
  std::error_code absent;
  const bool is_readable =
      is_regular_file(profile.file, absent) && access(profile.file.c_str(), R_OK) == 0;
  if (is_readable && read_aws_profile(profile)) return profile;
  if (named.empty()) return std::nullopt;
  throw wrong_settings(fmt::format("{} has no key for the profile {}, which AWS_PROFILE names",
                                   profile.file.string(), named));
}

}  // namespace

std::string aws_variable(const char* name, const std::string& fallback) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == 0) return fallback;
  if (std::strpbrk(value, "\r\n") == nullptr) return value;
  throw wrong_settings(std::string(name) + " may not hold a line break");
}

std::optional<AwsKey> read_aws_profile(const AwsProfile& profile) {
  // Boost's parser refuses what AWS's tools take: colons, and names that recur in nested blocks.
  std::istringstream lines(without_byte_order_mark(read_file(profile.file).value_or("")));
  std::map<std::string, std::string> values;
  bool is_in_profile = false;
  for (std::string line; std::getline(lines, line);) {
    boost::trim(line);
    if (line.starts_with('[')) {
      is_in_profile = boost::trim_copy(line.substr(1, line.find(']') - 1)) == profile.name;
    } else if (const std::size_t end = line.find_first_of("=:");
               is_in_profile && end != std::string::npos) {
      values[boost::to_lower_copy(boost::trim_copy(line.substr(0, end)))] =
          boost::trim_copy(line.substr(end + 1));
    }
  }
  AwsKey key{values["aws_access_key_id"], values["aws_secret_access_key"],
             values["aws_session_token"]};
  if (key.id.empty() && key.secret.empty()) return std::nullopt;
  if (!key.id.empty() && !key.secret.empty()) return key;
  throw wrong_settings(
      fmt::format("the profile {} in {} needs both aws_access_key_id and aws_secret_access_key",
                  profile.name, profile.file.string()));
}

AwsKeySource find_aws_key_source(const std::string& region) {
  if (const auto [id, secret] = aws_variables("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY");
      !id.empty()) {
    return AwsKey{id, secret, aws_variable("AWS_SESSION_TOKEN")};
  }
  if (const auto [role, file] = aws_variables("AWS_ROLE_ARN", "AWS_WEB_IDENTITY_TOKEN_FILE");
      !role.empty()) {
    return AwsWebIdentity{aws_url("AWS_ENDPOINT_URL_STS", "https://sts." + aws_domain_of(region)),
                          role, aws_variable("AWS_ROLE_SESSION_NAME", "airlock"), file};
  }
  if (std::optional<AwsProfile> profile = find_profile()) return std::move(*profile);
  if (std::optional<AwsContainerAgent> agent = find_container_agent()) return std::move(*agent);
  if (boost::iequals(aws_variable("AWS_EC2_METADATA_DISABLED"), "true")) {
    throw wrong_settings(
        "--object-store needs a key: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or give the "
        "server a role");
  }
  const bool is_ipv6 =
      boost::iequals(aws_variable("AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE"), "IPv6");
  return AwsInstanceRole{boost::trim_right_copy_if(
      aws_url("AWS_EC2_METADATA_SERVICE_ENDPOINT",
              is_ipv6 ? "http://[fd00:ec2::254]" : "http://169.254.169.254"),
      [](char letter) { return letter == '/'; })};
}

std::string aws_domain_of(const std::string& region) {
  return region + (region.starts_with("cn-") ? ".amazonaws.com.cn" : ".amazonaws.com");
}

}  // namespace airlock::cluster
