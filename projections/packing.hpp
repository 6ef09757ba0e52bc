#pragma once

#include <cstdint>
#include <string>
#include <string_view>

/// States as the projections store them. Every event reads and writes one, so they are binary:
/// JSON took most of a commit's time. For any entity, and for snapshots.
namespace airlock {

template <class State>
std::string pack(const State& state);

/// Throws if the bytes are cut short.
template <class State>
State unpack(std::string_view bytes);

/// Changes whenever a state's fields or values do, since the bytes name none of them.
std::uint64_t packed_shape();

}  // namespace airlock
