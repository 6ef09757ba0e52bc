#pragma once

#include "events/destination.hpp"
#include "http/field.hpp"

/// Fields that both APIs have in their network settings.
namespace airlock::http {

/// The elements of an array, each named by its index. An absent array has none.
std::vector<Field> elements_of(const Field& list, std::size_t count_max);

/// Returns it in lower case. Refuses a header that frames or routes a request.
std::string read_header_name(const Field& field);

/// A name, a wildcard or an address, each with a port or without.
Destination read_host(const Field& field);

}  // namespace airlock::http
