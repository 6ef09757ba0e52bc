#pragma once

#include "events/warm_pool.hpp"

namespace airlock {

/// How a warm pool is doing on this node.

BOOST_DEFINE_ENUM_CLASS(PoolManager, manual, policy, flag)

struct PoolPlan {
  PoolLimits limits;
  PoolManager managed_by{};
  bool enabled = true;
  std::string digest;
  std::optional<std::string> release;  ///< Its id. A stock template's has none.
};

struct PoolStatus {
  PoolKey key;
  PoolPlan plan;
  int target = 0;
  int warming = 0;
  int ready = 0;
  std::int64_t claimed = 0;          ///< Creates that it has served since the server started.
  std::int64_t missed = 0;           ///< Creates that it had no VM for.
  std::optional<std::string> error;  ///< Why the latest VM could not be made.
};

}  // namespace airlock
