#include "http/ports/port_address.hpp"

#include <fmt/core.h>

#include "events/ids.hpp"
#include "http/transport/syntax.hpp"

namespace airlock::http {
namespace {

constexpr std::size_t id_digits = 32;

bool skip(std::string_view& text, std::string_view start) {
  if (!text.starts_with(start)) return false;
  text.remove_prefix(start.size());
  return true;
}

std::string take_until(std::string_view& text, const char* stops) {
  const std::string_view taken = text.substr(0, text.find_first_of(stops));
  text.remove_prefix(taken.size());
  return std::string(taken);
}

std::optional<PortAddress> by_host_name(const Request& request, std::string_view domain) {
  const std::string host = in_lower_case(request.header("host").value_or(""));
  std::string_view rest = std::string_view(host).substr(0, host.find(':'));
  if (rest.ends_with('.')) rest.remove_suffix(1);
  const std::string port = take_until(rest, "-");
  if (!parse_unsigned(port) || !skip(rest, "-")) return std::nullopt;
  const std::string digits = take_until(rest, ".");
  if (digits.size() != id_digits || !skip(rest, ".") || rest != domain) return std::nullopt;

  return PortAddress{.sandbox = id_from_hex_digits(id_prefix::sandbox, digits).value_or(digits),
                     .port = port,
                     .target = request.target};
}

// Parses the raw target, not the decoded path, since the guest must get its part unchanged.
std::optional<PortAddress> by_path(const std::string& target) {
  PortAddress address;
  std::string_view rest = target;
  skip(rest, "/api");
  if (skip(rest, "/v1/sessions/")) {
    address.session = take_until(rest, "/?");
  } else if (skip(rest, "/v1/sandboxes/")) {
    address.sandbox = take_until(rest, "/?");
    if (!skip(rest, "/ports/")) return std::nullopt;
    address.port = take_until(rest, "/?");
  } else {
    return std::nullopt;
  }
  if (!skip(rest, "/") || take_until(rest, "/?") != "proxy") return std::nullopt;
  address.prefix = target.substr(0, target.size() - rest.size());
  address.target = std::string(rest.starts_with('/') ? "" : "/").append(rest);
  return address;
}

}  // namespace

std::optional<PortAddress> find_port_address(const Request& request, std::string_view domain) {
  if (std::optional<PortAddress> address = by_host_name(request, domain)) return address;
  if (!request.header(sandbox_header) && !request.header(port_header))
    return by_path(request.target);
  const std::string sandbox(request.header(sandbox_header).value_or(""));
  return PortAddress{.sandbox = id_from_hex_digits(id_prefix::sandbox, sandbox).value_or(sandbox),
                     .port = std::string(request.header(port_header).value_or("")),
                     .target = request.target,
                     .is_by_headers = true};
}

int read_port(std::string_view text) {
  const std::uint64_t port = parse_unsigned(text).value_or(0);
  if (port >= 1 && port <= UINT16_MAX) return static_cast<int>(port);
  throw Failure(Errc::invalid_request, "port must be from 1 to 65535", {{"field", "port"}});
}

std::string port_path(const std::string& sandbox, int port) {
  return fmt::format("/v1/sandboxes/{}/ports/{}/proxy/", sandbox, port);
}

std::string port_domain(const Request& request, std::string_view domain) {
  const std::string_view host = request.header("host").value_or("");
  const std::size_t colon = host.rfind(':');
  const bool has_port = colon != std::string_view::npos && parse_unsigned(host.substr(colon + 1));
  return std::string(domain).append(has_port ? host.substr(colon) : "");
}

std::string port_origin(const Request& request, std::string_view domain, const std::string& sandbox,
                        int port) {
  return fmt::format("{}://{}-{}.{}", came_by_https(request) ? "https" : "http", port,
                     hex_digits_of(sandbox), port_domain(request, domain));
}

bool came_by_https(const Request& request) { return lists(request, "x-forwarded-proto", "https"); }

}  // namespace airlock::http
