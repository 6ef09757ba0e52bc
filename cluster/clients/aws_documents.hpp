#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

/// The texts that S3 and STS take and give.
namespace airlock::cluster {

struct AwsRefusal {
  std::string code;
  std::string message;
};

struct S3Listing {
  std::vector<std::string> keys;
  std::string continuation;  ///< Empty on the last page.
};

AwsRefusal read_aws_refusal(const std::string& text);
/// Returns nothing if `text` is not a ListBucketResult document.
std::optional<S3Listing> read_s3_listing(const std::string& text);

/// The fields of the key in STS's answer to AssumeRoleWithWebIdentity.
std::map<std::string, std::string> read_assumed_role(const std::string& text);

/// In a signature's canonical form, since libcurl 7.88 signs a URL as it is given.
std::string uri_encoded(std::string_view text, std::string_view also_plain = "");

}  // namespace airlock::cluster
