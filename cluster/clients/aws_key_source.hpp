#pragma once

#include <variant>

#include "base/files.hpp"
#include "base/time.hpp"

namespace airlock::cluster {

struct AwsKey {
  std::string id;
  std::string secret;
  std::string session_token;  ///< May be empty.
  std::optional<Instant> expires_at;
};

/// A role that a service account's token is exchanged for, as with IRSA on EKS.
struct AwsWebIdentity {
  std::string sts_url;
  std::string role_arn;
  std::string session_name;
  Path token_file;
};

/// A section of a file such as ~/.aws/credentials.
struct AwsProfile {
  Path file;
  std::string name;
};

/// The agent of ECS, or of EKS's Pod Identity.
struct AwsContainerAgent {
  std::string url;
  std::string token;
  Path token_file;  ///< If given, it counts instead of `token`.
};

/// The role of an EC2 instance, through version 2 of its metadata service.
struct AwsInstanceRole {
  std::string metadata_url;
};

using AwsKeySource =
    std::variant<AwsKey, AwsWebIdentity, AwsProfile, AwsContainerAgent, AwsInstanceRole>;

/// The first source that the environment has, in the order above, which is that of AWS's SDKs.
/// It asks no service. Throws if there is none, or if one is only partly set.
AwsKeySource find_aws_key_source(const std::string& region);

/// What follows a service's name in its host name.
std::string aws_domain_of(const std::string& region);

/// `fallback` if the variable is absent or empty.
std::string aws_variable(const char* name, const std::string& fallback = "");

/// Empty if the file lacks the profile, or that has no key. It blocks.
std::optional<AwsKey> read_aws_profile(const AwsProfile& profile);

}  // namespace airlock::cluster
