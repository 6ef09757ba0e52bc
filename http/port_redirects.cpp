#include "http/port_redirects.hpp"

#include <boost/algorithm/string/replace.hpp>

#include "http/syntax.hpp"

namespace airlock::http {
namespace {

/// Without query and fragment, and as the most lenient client would read it.
std::string lenient_path(const std::string& reference) {
  std::string path = reference.substr(0, reference.find_first_of("?#"));
  std::erase(path, '\t');
  std::ranges::replace(path, '\\', '/');
  return path;
}

bool climbs_out(std::string path) {
  boost::ireplace_all(path, "%2e", ".");
  boost::ireplace_all(path, "%2f", "/");
  boost::ireplace_all(path, "%5c", "/");
  int depth = 0;
  for (const std::string& segment : split_list(path, '/')) {
    if (segment != ".") depth += segment == ".." ? -1 : 1;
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
    const bool stays = location.starts_with(own) && !climbs_out(path.substr(own.size() - 1));
    if (has_token && !stays) refuse_redirect();
    return location;
  }
  if (!address.is_by_path() || path.empty()) return location;

  const std::string asked = lenient_path(address.target);
  const std::string folder = location.starts_with('/') ? "" : asked.substr(0, asked.rfind('/') + 1);
  if (climbs_out(folder + path) || (path.starts_with('/') && climbs_out(path))) refuse_redirect();
  return address.prefix + folder + location;
}

}  // namespace airlock::http
