#include "cli/mcp/tool.hpp"

#include <fmt/core.h>

#include <thread>
#include "cli/client/operations.hpp"
#include "cli/client/sandbox_names.hpp"

namespace airlock::cli::mcp {
namespace {

/// Says what `value` must be if it breaks the schema. Only the tools' own keywords are checked.
std::optional<std::string> demand_on(const Json& value, const Json& schema) {
  const Json& type = schema.at("type");
  if (schema.contains("enum") && std::ranges::count(schema["enum"], value) == 0) {
    return "one of " + schema["enum"].dump();
  }
  if (type == "string" && !value.is_string()) return "a string";
  if (type == "boolean" && !value.is_boolean()) return "true or false";
  if (type == "object" &&
      (!value.is_object() ||
       !std::all_of(value.begin(), value.end(), [](const Json& one) { return one.is_string(); }))) {
    return "an object of strings";
  }
  if (type != "integer") return std::nullopt;
  const double number = value.is_number() ? value.get<double>() : NAN;
  const bool fits = std::trunc(number) == number && number >= schema["minimum"].get<double>() &&
                    number <= schema["maximum"].get<double>();
  if (fits) return std::nullopt;
  return fmt::format("an integer from {} to {}", schema["minimum"].dump(),
                     schema["maximum"].dump());
}

}  // namespace

void ToolCall::require_chosen_credentials(const std::string& id) const {
  const Json chosen = network_fields(defaults.network).value("secrets", Json::array());
  Json described = client.call({"GET", sandbox_path(id)});
  // Until it has been made, it does not show the policy that it gets from its template.
  while (described.at("state") == "creating") {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    described = client.call({"GET", sandbox_path(id)});
  }
  const Json attached = described.value("secrets", Json::array());
  const Json policy = client.call({"GET", sandbox_path(id) + "/network-policy"});
  const auto is_chosen = [&](const Json& secret) { return std::ranges::count(chosen, secret) > 0; };
  if (std::ranges::all_of(attached, is_chosen) && !policy.contains("network_credential_rules") &&
      !policy.contains("header_rule_hosts") && !policy.contains("egress_proxy")) {
    return;
  }
  throw Failure(Errc::forbidden,
                "the sandbox or its template has credentials that the user has not given to "
                "`airlock mcp` with --secret; use another");
}

std::string ToolCall::sandbox() const {
  std::string id = SandboxNames(client).resolve(arguments.at("sandbox"));
  require_chosen_credentials(id);
  return id;
}

Json Tool::describe() const {
  return {{"name", name},
          {"description", description},
          {"inputSchema",
           {{"type", "object"},
            {"properties", properties},
            {"required", required},
            {"additionalProperties", false}}},
          {"annotations",
           {{"readOnlyHint", effect == Effect::reads},
            {"destructiveHint", effect == Effect::may_destroy}}}};
}

Json Tool::check(const Json& arguments) const {
  const auto refuse = [](const std::string& why) { throw Failure(Errc::invalid_request, why); };
  Json checked = Json::object();
  for (const auto& [key, value] : arguments.items()) {
    if (!properties.contains(key)) refuse(name + " has no argument '" + key.substr(0, 100) + "'");
    if (value.is_null()) continue;
    if (const auto demand = demand_on(value, properties[key])) refuse(key + " must be " + *demand);
    checked[key] = value.is_number() ? Json(value.get<std::int64_t>()) : value;
  }
  for (const std::string& key : required) {
    if (!checked.contains(key)) refuse(key + " is required");
  }
  for (const auto& [key, schema] : properties.items()) {
    if (schema.contains("default")) checked.emplace(key, schema["default"]);
  }
  return checked;
}

Json text_schema(const char* description) {
  return {{"type", "string"}, {"description", description}};
}

Json integer_schema(const char* description, std::int64_t least, std::int64_t most,
                    std::optional<std::int64_t> usual) {
  Json schema{
      {"type", "integer"}, {"description", description}, {"minimum", least}, {"maximum", most}};
  if (usual) schema["default"] = *usual;
  return schema;
}

Json sandbox_schema() { return text_schema("The sandbox's id or name."); }

Json user_schema() {
  return text_schema("The account in the sandbox to act as, such as root. Usually left out.");
}

Json environment_schema() {
  return {{"type", "object"},
          {"description", "Environment variables, by name. Their values are not recorded."},
          {"additionalProperties", {{"type", "string"}}}};
}

}  // namespace airlock::cli::mcp
