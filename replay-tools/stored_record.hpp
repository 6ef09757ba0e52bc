#pragma once

#include <map>

#include "replay-tools/archive.hpp"

namespace airlock::replay {

struct PartContent {
  std::vector<Json> entries;
  const char* gap = nullptr;  ///< Why there are none: `redacted`, `expired`, `dropped` or `lost`.
};

/// Reads the parts that events of the record name. It waits for the disk.
class RecordReader {
 public:
  /// Throws if the part was changed, or if the log gives no reason why it is missing.
  PartContent read(const Archive& archive, const Record& record, const RecordExtended& extended,
                   const RecordPart& part);

 private:
  struct Erasures {
    GuestRecord record;
    std::uint64_t lost_links = 0;  ///< A lost node may have erased the parts of these.
  };
  std::map<std::string, Erasures> known_;  ///< By sandbox, since a fold for each part is slow.
};

}  // namespace airlock::replay
