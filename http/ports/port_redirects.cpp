#include "http/ports/port_redirects.hpp"

#include <boost/algorithm/string/replace.hpp>

#include "http/transport/syntax.hpp"

namespace airlock::http {
namespace {

/// The path without query and fragment, and without the tabs that browsers drop.
std::string bare_path(const std::string& reference) {
  std::string path = reference.substr(0, reference.find_first_of("?#"));
  std::erase(path, '\t');
  return path;
}

/// The path as the most lenient client would read it.
std::string lenient_path(const std::string& reference) {
  return boost::replace_all_copy(bare_path(reference), "\\", "/");
}

/// A segment's change of depth. Clients differ on separators, so unusual ones only ever lead up.
int levels_down(std::string segment) {
  boost::ireplace_all(segment, "%2e", ".");
  for (const char* divider : {"%2f", "%5c", "\\"}) boost::ireplace_all(segment, divider, "/");
  const std::vector<std::string> parts = split_list(segment, '/');
  if (const auto ups = std::ranges::count(parts, ".."); ups > 0) return -static_cast<int>(ups);
  return std::ranges::count(parts, ".") < std::ssize(parts) ? 1 : 0;
}

bool climbs_out(const std::string& reference) {
  int depth = 0;
  for (const std::string& segment : split_list(bare_path(reference), '/')) {
    depth += levels_down(segment);
    if (depth < 0) return true;
  }
  return false;
}

[[noreturn]] void refuse_redirect() {
  throw Failure(Errc::operation_failed, "the guest's answer redirects away from its port");
}

}  // namespace

std::string confine_redirect(const std::string& location, const Request& request,
                             const PortAddress& address, bool has_token) {
  const std::string path = lenient_path(location);
  if (path.starts_with("//") || path.find(':') < path.find('/')) {
    // A host has many spellings, so only the one that the client used counts as the port's own.
    const std::string own = std::string(came_by_https(request) ? "https://" : "http://")
                                .append(request.header("host").value_or(""))
                                .append(address.prefix)
                                .append("/");
    const bool stays = location.starts_with(own) && !climbs_out(location.substr(own.size() - 1));
    if (has_token && !stays) refuse_redirect();
    return location;
  }
  if (!address.is_by_path() || path.empty()) return location;

  const std::string asked = lenient_path(address.target);
  const std::string folder = location.starts_with('/') ? "" : asked.substr(0, asked.rfind('/') + 1);
  if (climbs_out(folder + location) || (path.starts_with('/') && climbs_out(location))) {
    refuse_redirect();
  }
  return address.prefix + folder + location;
}

}  // namespace airlock::http
