#include "service/access/tenant_requests.hpp"

#include <fmt/format.h>

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/trim.hpp>
#include "service/access/access_records.hpp"

namespace airlock {

Failure no_such_tenant(const std::string& name) {
  return {Errc::not_found, "there is no tenant '" + name + "'"};
}

bool is_access_name(std::string_view text, std::string_view marks) {
  constexpr std::size_t bytes_max = 64;
  const auto is_letter = [](unsigned char letter) { return std::isalnum(letter) != 0; };
  return !text.empty() && text.size() <= bytes_max && is_letter(text.front()) &&
         std::ranges::all_of(text, [&](char letter) {
           return is_letter(letter) || marks.find(letter) != std::string_view::npos;
         });
}

std::string tenant_name_from(std::string_view text) {
  std::string name = boost::to_lower_copy(boost::trim_copy(std::string(text)));
  // No underscore: some indexes have a tenant's name in the place of a sandbox's id.
  if (is_access_name(name, "-")) return name;
  throw Failure(
      Errc::invalid_request,
      "a tenant's name has up to 64 letters, digits and hyphens, and does not start with a hyphen",
      {{"field", "tenant"}});
}

void TenantRequests::require_known_limits(const std::string& tenant) const {
  if (records_.knows_limits_of(tenant)) return;
  throw Failure(Errc::service_unavailable,
                fmt::format("access/tenants/{}.json is damaged or missing; an operator can restore "
                            "it, or set the tenant's limits again with `airlock tenant set`",
                            tenant));
}

void TenantRequests::count_request(const std::string& tenant) {
  require_known_limits(tenant);
  const std::optional<std::int64_t> limit = limits_of(tenant).requests_per_second;
  if (!limit || buckets_[tenant].take(1, *limit, *limit, clock_.now()) == 1) return;
  throw Failure(Errc::rate_limited,
                fmt::format("the tenant may make {} requests a second", *limit));
}

const std::map<std::string, Tenant>& TenantRequests::all() const { return records_.tenants(); }

const Tenant& TenantRequests::get(const std::string& name) const {
  const auto found = all().find(name);
  if (found == all().end()) throw no_such_tenant(name);
  return found->second;
}

Task<Tenant> TenantRequests::update(Cause cause, std::string name,
                                    std::function<void(Tenant&)> change) {
  co_return co_await records_.tenant_entities().put(std::move(cause), [&] {
    Tenant tenant = settings_of(name);
    tenant.name = name;
    change(tenant);
    return tenant;
  });
}

}  // namespace airlock
