#include <set>
#include "tests/support/catch.hpp"

#include "http/native/openapi.hpp"
#include "http/route_table.hpp"

namespace airlock::testing {
namespace {

TEST_CASE("the OpenAPI document names exactly the routes that are served") {
  std::set<std::string> served;
  for (const auto& [mount, route] : http::route_table()) {
    if (mount == http::Mount::e2b || route.pattern.text().starts_with("/openapi")) continue;
    served.insert(route.method + (mount == http::Mount::native_v1 ? " /v1" : " ") +
                  route.pattern.text());
  }

  std::set<std::string> documented;
  const Json document = Json::parse(http::native::openapi_document());
  for (const auto& [path, item] : document.at("paths").items()) {
    for (const auto& [key, operation] : item.items()) {
      if (!operation.contains("responses")) continue;
      std::string route = key;
      for (char& letter : route) letter = static_cast<char>(std::toupper(letter));
      documented.insert(route.append(item.contains("servers") ? " " : " /v1").append(path));
    }
  }
  CHECK(documented == served);
}

}  // namespace
}  // namespace airlock::testing
