#pragma once

#include <cstdint>

#include "guest/protocol/messages.hpp"

/// Jobs for a Worker: they do not allocate, and return an errno value or 0.
namespace airlock::guest {

/// Lists the blocks that a frozen filesystem does not use. `listed` must have room for an answer.
int list_free_blocks(int filesystem, std::uint64_t from, protocol::BlockRanges& listed);

/// Zeroes up to `bytes` of free memory, and leaves enough of it alone that nothing is reclaimed.
int scrub_free_memory(std::uint64_t bytes);

}  // namespace airlock::guest
