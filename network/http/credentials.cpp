#include "network/http/credentials.hpp"

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/predicate.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <boost/algorithm/string/trim.hpp>

#include "base/crypto.hpp"
#include "network/egress_rules.hpp"

namespace airlock::net {
namespace {

// Anything shorter turns up in downloads by chance, and masking it would damage them.
constexpr std::size_t masked_bytes_min = 8;

bool is_for(const Credential& credential, const Site& site) {
  // The certificate vouches for the name if there is one, and only otherwise for the address.
  const auto is_covered_by = [&](const Destination& rule) {
    return rule.is_name() != site.name.empty() &&
           covers(rule, site.name, site.dialled.address(), site.dialled.port());
  };
  return is_covered_by(credential.host) &&
         std::ranges::none_of(credential.except_hosts, is_covered_by);
}

/// Whether some server could take the path for one that is not below its first segments.
bool may_climb(std::string_view path) {
  std::string plain = boost::to_lower_copy(std::string(path), std::locale::classic());
  while (boost::contains(plain, "%25")) boost::replace_all(plain, "%25", "%");
  for (const auto& [form, meaning] :
       {std::pair{"%2e", "."}, {"%2f", "/"}, {"%5c", "/"}, {"\\", "/"}}) {
    boost::replace_all(plain, form, meaning);
  }
  return boost::contains(plain, "/..");
}

bool is_below(std::string_view path, std::string_view prefix) {
  if (prefix.empty() || prefix == "/") return true;
  return path.starts_with(prefix) && !may_climb(path) &&
         (prefix.ends_with('/') || path.size() == prefix.size() || path[prefix.size()] == '/');
}

bool applies_to(const Credential& credential, std::string_view path, const RequestHead& request) {
  // Servers that honour these headers would act on another method or path than was checked.
  const auto has_any = [&](std::initializer_list<const char*> names) {
    return std::ranges::any_of(
        names, [&](const char* name) { return find_header(request.headers, name) != nullptr; });
  };
  if (!credential.methods.empty() &&
      (std::ranges::count(credential.methods, request.method) == 0 ||
       has_any({"x-http-method-override", "x-http-method", "x-method-override"}))) {
    return false;
  }
  if (credential.path_prefix.size() > 1 && has_any({"x-original-url", "x-rewrite-url"}))
    return false;
  // The answer to a TRACE is the request, and a CONNECT is meant for a proxy.
  return is_below(path, credential.path_prefix) && !boost::iequals(request.method, "TRACE") &&
         request.method != "CONNECT";
}

/// Replaces the first marker only, so that a small request cannot become a large one.
bool substitute_in(std::string& text, const Credential& credential) {
  const std::size_t at = text.find(credential.marker);
  if (at == std::string::npos || credential.marker.empty()) return false;
  text.replace(at, credential.marker.size(), credential.value);
  return true;
}

bool substitute(std::string& header, const Credential& credential, SecretTexts& secrets) {
  if (substitute_in(header, credential)) return true;
  constexpr std::string_view basic = "Basic ";
  if (!boost::istarts_with(header, basic)) return false;
  std::optional<std::string> login = from_base64(boost::trim_copy(header.substr(basic.size())));
  if (!login || !substitute_in(*login, credential)) return false;
  const std::string encoded = to_base64(*login);
  secrets.add(encoded);
  header = std::string(basic) + encoded;
  return true;
}

bool inject(const Credential& credential, Headers& headers, SecretTexts& secrets) {
  const auto is_its = [&](const auto& header) { return is_header(header, credential.header); };
  if (credential.injection == Injection::substitute) {
    return std::ranges::any_of(headers, [&](auto& header) {
      return is_its(header) && substitute(header.second, credential, secrets);
    });
  }
  const auto sent = std::ranges::find_if(headers, is_its);
  const bool is_wanted = credential.injection == Injection::overwrite ||
                         (sent != headers.end() && sent->second == credential.marker);
  std::erase_if(headers, is_its);
  if (is_wanted) headers.emplace_back(credential.header, credential.value);
  return is_wanted;
}

}  // namespace

bool has_credentials(const GatewayConfig& config, const Site& site) {
  return std::ranges::any_of(config.credentials,
                             [&](const Credential& each) { return is_for(each, site); });
}

AddedCredentials add_credentials(const GatewayConfig& config, const Site& site,
                                 std::string_view path, RequestHead& request) {
  AddedCredentials added;
  for (const Credential& credential : config.credentials) {
    if (!is_for(credential, site)) continue;
    for (const std::string& secret : credential.secrets) {
      const std::string& text = secret.size() >= masked_bytes_min ? secret : credential.value;
      if (text.size() >= masked_bytes_min) added.secrets.add(text);
    }
    if (!applies_to(credential, path, request) ||
        !inject(credential, request.headers, added.secrets))
      continue;
    if (!credential.name.empty() && std::ranges::count(added.names, credential.name) == 0)
      added.names.push_back(credential.name);
  }
  return added;
}

}  // namespace airlock::net
