#include "cluster/clients/s3_documents.hpp"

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

S3Refusal read_s3_refusal(const std::string& text) {
  const XmlTree tree = xml_or_nothing(text);
  return {tree.get("Error.Code", ""), tree.get("Error.Message", "it gave no reason")};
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

}  // namespace airlock::cluster
