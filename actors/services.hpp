#pragma once

#include "actors/entities.hpp"
#include "actors/settings.hpp"
#include "events/ids.hpp"
#include "events/store/data_directory.hpp"
#include "events/store/secret_store.hpp"
#include "events/support/watchers.hpp"
#include "images/templates.hpp"
#include "projections/views.hpp"
#include "vmm-adapter/vmm.hpp"

namespace airlock {

/// What the core's coroutines work with. It outlives them all.
struct Services {
  Runtime runtime;
  CoreSettings settings;
  DataDirectory data;
  RandomSource random;
  Vmm& vmm;
  Templates& templates;
  const EventLog& log;
  const Views& views;
  const SecretStore& secrets;
  Entities& entities;
  Watchers& watchers;

  template <class Work>
  auto on_pool(Work work) const {
    return blocking(runtime.pool, std::move(work));
  }

  template <class State>
  Task<State> read(std::string id) const {
    return on_pool([this, id = std::move(id)] { return views.find<State>(id); });
  }

  [[nodiscard]] std::string new_id(std::string_view prefix) const {
    return make_id(prefix, runtime.clock.now(), random);
  }

  [[nodiscard]] std::string new_id_within(std::string_view sandbox, std::string_view prefix) const {
    return make_id_within(sandbox, prefix, runtime.clock.now(), random);
  }
};

/// How long an effect rests before it is tried again.
inline constexpr std::chrono::seconds retry_delay{1};

}  // namespace airlock
