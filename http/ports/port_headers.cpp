#include "http/ports/port_headers.hpp"

#include <fmt/format.h>

#include <boost/algorithm/string/predicate.hpp>
#include <boost/algorithm/string/replace.hpp>

#include "http/ports/port_pass.hpp"
#include "http/ports/port_redirects.hpp"
#include "http/transport/syntax.hpp"

namespace airlock::http {
namespace {

// With no allow-same-origin, a page gets an origin of its own that equals no other.
constexpr const char* sandbox_policy =
    "sandbox allow-scripts allow-forms allow-popups allow-modals allow-downloads";

bool is_among(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, name) > 0;
}

void drop(Headers& headers, std::initializer_list<std::string_view> names) {
  std::erase_if(headers, [&](const auto& header) { return is_among(header.first, names); });
}

template <class Predicate>
std::string without_items(std::string_view list, char separator, Predicate unwanted) {
  std::vector<std::string> items = split_list(list, separator);
  if (std::erase_if(items, unwanted) == 0) return std::string(list);
  return fmt::format("{}", fmt::join(items, std::string{separator, ' '}));
}

std::string name_in(const std::string& pair) {
  const std::vector<std::string> name = split_list(pair.substr(0, pair.find('=')), '=');
  return name.empty() ? "" : name.front();
}

void remove_tokens(const Credentials& credentials, Headers& headers) {
  const auto is_ours = [&](const std::string& text) { return credentials.appear_in(text); };
  Headers kept;
  for (auto& [name, value] : headers) {
    if (is_ours(value)) {
      if (!is_among(name, {"cookie", "sec-websocket-protocol"})) continue;
      value = without_items(value, name == "cookie" ? ';' : ',', is_ours);
      if (value.empty()) continue;
    }
    kept.emplace_back(name, std::move(value));
  }
  headers = std::move(kept);
}

/// Drops the headers with which a guest could affect the other host names of the domain.
void confine_to_host(Headers& headers) {
  drop(headers, {"clear-site-data"});
  std::erase_if(headers, [](const auto& header) {
    return header.first == "set-cookie" && name_in(header.second) == pass_cookie;
  });
  for (auto& [name, value] : headers) {
    if (name != "set-cookie") continue;
    const std::size_t attributes = std::min(value.find(';'), value.size());
    const auto is_domain = [](const std::string& one) {
      return boost::iequals(name_in(one), "domain");
    };
    const std::string kept = without_items(value.substr(attributes), ';', is_domain);
    value.resize(attributes);
    value.append(kept.empty() || kept[0] == ';' ? "" : "; ").append(kept);
  }
}

}  // namespace

void confine_to_api_origin(Headers& headers) {
  drop(headers, {"set-cookie", "set-cookie2", "service-worker-allowed", "clear-site-data",
                 "strict-transport-security", "alt-svc", "nel", "report-to", "accept-ch",
                 "critical-ch", "set-login"});
  std::erase_if(headers,
                [](const auto& header) { return header.first.starts_with("access-control-"); });
  // The page's origin is not even its own server's, so its scripts need CORS to load anything.
  headers.insert(headers.end(), {{"content-security-policy", sandbox_policy},
                                 {"access-control-allow-origin", "*"},
                                 {"access-control-expose-headers", "*"}});
}

std::string token_among_protocols(const Credentials& credentials, const Request& request) {
  for (const std::string& entry :
       split_list(request.header("sec-websocket-protocol").value_or(""), ',')) {
    if (entry.starts_with("dpt_") || credentials.is_api_token(entry)) return entry;
  }
  return {};
}

Forwarding forwarding_to(const Credentials& credentials, const Request& request,
                         const PortAddress& address, int port) {
  const auto revise_request = [&credentials, &request, &address, port](Headers& headers) {
    const std::string host(request.header("host").value_or(""));
    drop(headers, {token_header, "host", "x-forwarded-host", "x-forwarded-prefix"});
    headers.emplace(headers.begin(), "host",
                    address.is_by_path() ? fmt::format("localhost:{}", port) : host);
    headers.emplace_back("x-forwarded-host", host);
    if (address.is_by_path()) {
      drop(headers, {"cookie"});  // They are those of the API's host.
      headers.emplace_back("x-forwarded-prefix", address.prefix);
    }
    remove_tokens(credentials, headers);
  };
  const auto revise_response = [&credentials, &request, &address](int status, Headers& headers) {
    if (address.is_by_path()) {
      confine_to_api_origin(headers);
    } else {
      confine_to_host(headers);
    }
    // A cookie goes only to the host that set it.
    const bool has_token = std::ranges::any_of(request.headers, [&](const auto& header) {
      return header.first != "cookie" && credentials.appear_in(header.second);
    });
    for (auto& [name, value] : headers) {
      if (name == "location") value = confine_redirect(value, request, address, has_token);
    }
    // A browser that has offered subprotocols fails unless one is chosen.
    const std::string token = token_among_protocols(credentials, request);
    if (status == 101 && !token.empty() &&
        std::ranges::count(headers, "sec-websocket-protocol", &Headers::value_type::first) == 0) {
      headers.emplace_back("sec-websocket-protocol", token);
    }
  };
  return {address.target, revise_request, revise_response};
}

void rewrite_debugger_urls(Forwarding& forwarding, const Request& request,
                           const PortAddress& address, int port) {
  std::string path = address.target.substr(0, address.target.find('?'));
  if (path.ends_with('/')) path.pop_back();
  if (!is_among(path, {"/json", "/json/list", "/json/version", "/json/new"})) return;
  forwarding.revise_request = [revise = std::move(forwarding.revise_request)](Headers& headers) {
    revise(headers);
    drop(headers, {"accept-encoding"});
  };
  const std::string scheme = came_by_https(request) ? "wss" : "ws";
  const std::string proxy = std::string(request.header("host").value_or("")) + address.prefix;
  forwarding.revise_body = [scheme, proxy, port](std::string body) {
    for (const char* host : {"localhost", "127.0.0.1"}) {
      for (const char* joint : {"://", "="}) {
        boost::replace_all(body, fmt::format("ws{}{}:{}/", joint, host, port),
                           fmt::format("{}{}{}/", scheme, joint, proxy));
      }
    }
    return body;
  };
}

}  // namespace airlock::http
