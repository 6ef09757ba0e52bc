#include "cluster/clients/aws_documents.hpp"

#include <fmt/core.h>

#include <boost/property_tree/xml_parser.hpp>
#include <sstream>

namespace airlock::cluster {
namespace {

using XmlTree = boost::property_tree::ptree;

XmlTree xml_or_nothing(const std::string& text) {
  std::istringstream input(text);
  XmlTree tree;
  try {
    read_xml(input, tree);
  } catch (const boost::property_tree::xml_parser_error&) {
    return {};
  }
  return tree;
}

}  // namespace

AwsRefusal read_aws_refusal(const std::string& text) {
  const XmlTree whole = xml_or_nothing(text);
  const XmlTree& tree = whole.get_child("ErrorResponse", whole);  // STS wraps it so.
  return {tree.get("Error.Code", ""), tree.get("Error.Message", "it gave no reason")};
}

std::map<std::string, std::string> read_assumed_role(const std::string& text) {
  const XmlTree tree = xml_or_nothing(text);
  const XmlTree none;
  std::map<std::string, std::string> fields;
  for (const auto& [name, value] : tree.get_child(
           "AssumeRoleWithWebIdentityResponse.AssumeRoleWithWebIdentityResult.Credentials", none)) {
    fields[name] = value.data();
  }
  return fields;
}

std::optional<S3Listing> read_s3_listing(const std::string& text) {
  const XmlTree tree = xml_or_nothing(text);
  const auto result = tree.get_child_optional("ListBucketResult");
  if (!result) return std::nullopt;
  S3Listing listing;
  for (const auto& [element, content] : *result) {
    if (element == "Contents") listing.keys.push_back(content.get("Key", ""));
  }
  if (result->get("IsTruncated", "") != "true") return listing;
  listing.continuation = result->get("NextContinuationToken", "");
  return listing.continuation.empty() ? std::nullopt : std::optional(listing);
}

std::string uri_encoded(std::string_view text, std::string_view also_plain) {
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

}  // namespace airlock::cluster
