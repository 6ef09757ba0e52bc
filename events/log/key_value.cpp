#include "events/log/key_value.hpp"

#include "base/error.hpp"

namespace airlock {

void KeyValueStore::checkpoint(const std::string& /*folder*/) const {
  throw Failure(Errc::failed_precondition, "this store cannot be backed up");
}

}  // namespace airlock
