#include "http/e2b/call.hpp"

#include <fmt/format.h>

#include <boost/algorithm/string/join.hpp>
#include "base/untrusted_json.hpp"
#include "http/e2b/names.hpp"
#include "http/ports/port_address.hpp"
#include "http/transport/syntax.hpp"

namespace airlock::http::e2b {
namespace {

constexpr std::uint64_t items_per_page_max = 100;

}  // namespace

std::string Call::sandbox_id() const { return core_sandbox_id(parameters.at("sandbox")); }

Json Call::json_body() const {
  Json body =
      request.body.empty() ? Json() : parse_untrusted_json(request.body, request_values_max);
  return body.is_null() ? Json::object() : body;
}

std::optional<Idempotency> Call::idempotency() const {
  const std::string_view key = request.header("idempotency-key").value_or("");
  if (key.empty()) return std::nullopt;
  return Idempotency{fmt::format("e2b {}\n{}", request.target, key), to_text(json_body())};
}

std::optional<std::uint64_t> Call::query_number(std::string_view name) const {
  const std::optional<std::string> text = query(name);
  if (!text) return std::nullopt;
  if (const std::optional<std::uint64_t> number = parse_unsigned(*text)) return number;
  throw Failure(Errc::invalid_request, fmt::format("{} must be a whole number", name));
}

std::string Call::origin() const {
  return fmt::format("{}://{}", came_by_https(request) ? "https" : "http",
                     request.header("host").value_or(""));
}

PageRequest Call::page_request(std::string_view list) const {
  const std::uint64_t limit = query_number("limit").value_or(items_per_page_max);
  if (limit == 0) throw Failure(Errc::invalid_request, "limit must be at least 1");
  PageRequest page{.limit = std::min(limit, items_per_page_max), .may_lack_nodes = true};
  if (const auto token = query("nextToken")) page.after = credentials.read_cursor(list, *token);
  return page;
}

Response Call::page_response(std::string_view list, const Json& items,
                             const std::optional<std::string>& next,
                             const std::vector<std::string>& missing_nodes) const {
  Response response = json_response(200, items);
  if (next) response.headers.emplace_back("X-Next-Token", credentials.cursor(list, *next));
  if (!missing_nodes.empty())
    response.headers.emplace_back("Airlock-Missing-Nodes", boost::join(missing_nodes, ","));
  return response;
}

void refuse_other_members(const Field& object, std::initializer_list<std::string_view> known) {
  if (!object) return;
  for (const auto& [name, value] : object.object()) {
    if (value.empty() || std::ranges::count(known, name) > 0) continue;
    throw unsupported(fmt::format("The setting {} is", object[name.substr(0, 64).c_str()].name()));
  }
}

}  // namespace airlock::http::e2b
