#include "http/native/route_input.hpp"

#include <fmt/format.h>

#include <boost/algorithm/string/case_conv.hpp>
#include <set>

#include "base/untrusted_json.hpp"
#include "http/field.hpp"
#include "http/native/openapi.hpp"
#include "http/transport/target.hpp"

namespace airlock::http::native {
namespace {

constexpr std::size_t quoted_name_bytes_max = 64;

/// The part of a schema that says which keys there may be.
struct BodyShape {
  bool is_closed = false;
  std::map<std::string, BodyShape> members;
  std::vector<BodyShape> element;  ///< At most one.
};

struct RouteInput {
  std::set<std::string> parameters;
  BodyShape body;
  bool reads_body = false;
};

Json dereferenced(const Json& document, const Json& node) {
  if (!node.contains("$ref")) return node;
  return document.at(Json::json_pointer(node["$ref"].get<std::string>().substr(1)));
}

// NOLINTNEXTLINE(misc-no-recursion): no schema of a body contains itself.
void add_schema(BodyShape& shape, const Json& document, const Json& node, bool is_strict) {
  const Json schema = dereferenced(document, node);
  is_strict = is_strict || schema.value("additionalProperties", Json()) == Json(false);
  for (const Json& branch : schema.value("anyOf", Json::array())) {
    add_schema(shape, document, branch, is_strict);
  }
  if (schema.contains("items")) {
    shape.element.resize(1);
    add_schema(shape.element[0], document, schema["items"], is_strict);
  }
  if (!schema.contains("properties")) return;
  shape.is_closed = is_strict;
  for (const auto& [name, member] : schema["properties"].items()) {
    if (!member.contains("readOnly")) add_schema(shape.members[name], document, member, is_strict);
  }
}

RouteInput read_route_input(const Json& document, const Json& item, const Json& operation) {
  const bool is_strict = !operation.value("x-ignores-unknown-keys", false);
  RouteInput input{.body = {.is_closed = is_strict},
                   .reads_body = operation.contains("requestBody")};
  for (const Json* owner : {&item, &operation}) {
    for (const Json& listed : owner->value("parameters", Json::array())) {
      const Json parameter = dereferenced(document, listed);
      if (parameter.at("in") == "query")
        input.parameters.insert(parameter.at("name").get<std::string>());
    }
  }
  const Json::json_pointer schema("/requestBody/content/application~1json/schema");
  if (operation.contains(schema)) add_schema(input.body, document, operation[schema], is_strict);
  return input;
}

const RouteInput& input_of(const http::Route& route) {
  static const std::map<std::string, RouteInput> inputs = [] {
    std::map<std::string, RouteInput> all;
    const Json document = Json::parse(openapi_document());
    for (const auto& [path, item] : document.at("paths").items()) {
      for (const auto& [method, operation] : item.items()) {
        if (!operation.contains("responses")) continue;
        all[boost::to_upper_copy(method) + path] = read_route_input(document, item, operation);
      }
    }
    return all;
  }();
  static const RouteInput nothing{.body = {.is_closed = true}};
  const auto found = inputs.find(route.method + route.pattern.text());
  return found == inputs.end() ? nothing : found->second;
}

// NOLINTNEXTLINE(misc-no-recursion): the shape bounds it.
void require_shape(const Field& field, const BodyShape& shape) {
  if (!field) return;
  if (field.json().is_array() && !shape.element.empty()) {
    for (std::size_t index = 0; index < field.array().size(); ++index) {
      require_shape(Field(field.array()[index], fmt::format("{}[{}]", field.name(), index)),
                    shape.element[0]);
    }
  }
  if (!shape.is_closed && (shape.members.empty() || !field.json().is_object())) return;
  for (const auto& [name, value] : field.object()) {
    if (const auto member = shape.members.find(name); member != shape.members.end()) {
      if (value.is_structured() || member->second.is_closed)
        require_shape(field[name.c_str()], member->second);
    } else if (shape.is_closed) {
      field[name.substr(0, quoted_name_bytes_max).c_str()].refuse("is not known to this server");
    }
  }
}

[[noreturn]] void refuse_parameter(const std::string& name, const std::string& fault) {
  const std::string shown = name.substr(0, quoted_name_bytes_max);
  throw Failure(Errc::invalid_request, fmt::format("the query parameter '{}' {}", shown, fault),
                {{"field", shown}});
}

void require_known_parameters(const RouteInput& input, const Request& request) {
  std::set<std::string> seen;
  for (const std::string& name : query_names(request.target)) {
    if (!input.parameters.contains(name)) {
      refuse_parameter(name, input.parameters.empty()
                                 ? "is not known; this route takes none"
                                 : fmt::format("is not known; this route takes {}",
                                               fmt::join(input.parameters, ", ")));
    }
    if (!seen.insert(name).second) refuse_parameter(name, "is given twice");
  }
}

}  // namespace

void require_known_input(const http::Route& route, const Request& request) {
  const RouteInput& input = input_of(route);
  if (!request.query.empty()) require_known_parameters(input, request);
  if (request.body.empty() || input.reads_body || !input.body.is_closed) return;
  const Json body = parse_untrusted_json(request.body, request_values_max);
  require_shape(Field(body), input.body);
}

void require_known_keys(const http::Route& route, const Json& body) {
  require_shape(Field(body), input_of(route).body);
}

}  // namespace airlock::http::native
