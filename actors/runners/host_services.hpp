#pragma once

#include "base/watchers.hpp"
#include "events/ids.hpp"
#include "events/log/data_directory.hpp"
#include "events/log/event_log.hpp"
#include "images/templates.hpp"
#include "projections/views.hpp"
#include "vmm-adapter/vmm.hpp"

namespace airlock {

/// This host's files, VMs and history. Nothing here can commit an event.
struct HostServices {
  Runtime runtime;
  DataDirectory data;
  RandomSource random;
  Vmm& vmm;
  Templates& templates;
  const EventLog& log;
  const Views& views;
  Watchers& watchers;

  template <class Work>
  auto on_pool(Work work) const {
    return blocking(runtime.pool, std::move(work));
  }

  template <class State>
  Task<State> read(std::string id) const {
    if (auto loaded = views.load_from_memory<State>(id)) co_return std::move(loaded->state);
    co_return co_await on_pool([&] { return views.find<State>(id); });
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
