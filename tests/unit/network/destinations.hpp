#pragma once

#include "events/destination.hpp"
#include "network/address.hpp"

namespace airlock::testing {

inline Address address(const std::string& text) { return parse_address(text).value(); }

inline std::vector<Destination> destinations(std::initializer_list<const char*> texts) {
  std::vector<Destination> parsed;
  for (const char* text : texts) parsed.push_back(parse_destination(text).value());
  return parsed;
}

}  // namespace airlock::testing
