#include "http/network_fields.hpp"

#include <fmt/format.h>

#include <boost/algorithm/string.hpp>
#include <set>

namespace airlock::http {

std::vector<Field> elements_of(const Field& list, std::size_t count_max) {
  if (!list) return {};
  if (list.array().size() > count_max)
    list.refuse(fmt::format("may have at most {} elements", count_max));
  std::vector<Field> elements;
  for (const Json& element : list.array())
    elements.emplace_back(element, fmt::format("{}[{}]", list.name(), elements.size()));
  return elements;
}

std::string read_header_name(const Field& field) {
  static const std::set<std::string> of_transport{
      "connection",     "content-length", "expect",           "host",
      "http2-settings", "keep-alive",     "proxy-connection", "te",
      "trailer",        "upgrade",        "transfer-encoding"};
  std::string name = boost::to_lower_copy(boost::trim_copy(field.text(128)));
  if (name.empty() ||
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789!#$%&'*+-.^_`|~") !=
          std::string::npos) {
    field.refuse("needs the name of a header, such as Authorization, with no colon or value");
  }
  if (of_transport.contains(name)) field.refuse("cannot name the header " + name);
  return name;
}

Destination read_host(const Field& field) {
  const std::optional<Destination> host = parse_destination(field.text(300));
  if (!host || host->kind == DestinationKind::cidr) {
    field.refuse(
        "needs a domain, *.domain or address, which may end in :PORT, with no scheme or path");
  }
  return *host;
}

}  // namespace airlock::http
