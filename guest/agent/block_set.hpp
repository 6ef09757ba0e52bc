#pragma once

#include <cstdint>
#include <vector>

#include "guest/protocol/messages.hpp"

namespace airlock::guest {

/// Holds at least the blocks that were added, in at most 512 KiB. When they are too scattered for
/// that, it takes in the narrowest gaps between them too.
class BlockSet {
 public:
  void add(std::uint64_t first, std::uint64_t end);
  void add(const BlockSet& other);
  /// As many as fit one answer.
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
