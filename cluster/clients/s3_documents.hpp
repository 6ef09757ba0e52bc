#pragma once

#include <optional>
#include <string>
#include <vector>

/// The body of an S3 error response.
namespace airlock::cluster {

struct S3Refusal {
  std::string code;
  std::string message;
};

struct S3Listing {
  std::vector<std::string> keys;
  std::string continuation;  ///< Empty on the last page.
};

S3Refusal read_s3_refusal(const std::string& text);
/// Returns nothing if `text` is not a ListBucketResult document.
std::optional<S3Listing> read_s3_listing(const std::string& text);

}  // namespace airlock::cluster
