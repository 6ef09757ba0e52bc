#pragma once

#include <cstdint>
#include <vector>

#include "guest/protocol/messages.hpp"

namespace airlock::guest {

/// A set of disk blocks in at most 512 KiB of memory. If the blocks are too scattered for that, it
/// fills the narrowest gaps between them, and so may hold more than was added.
class BlockSet {
 public:
  void add(std::uint64_t first, std::uint64_t end);
  void add(const BlockSet& other);
  /// Lists the ranges from block `from` on, as many as fit in one answer.
  protocol::BlockRanges list(std::uint64_t from);

 private:
  struct Range {
    std::uint32_t first;
    std::uint32_t end;
  };

  void merge(std::uint32_t gap_max);

  std::vector<Range> ranges_;
  bool is_merged_ = true;
};

}  // namespace airlock::guest
