#pragma once

#include "actors/runners/services.hpp"
#include "vmm-adapter/link/guest.hpp"

namespace airlock {

class SandboxMachine;

/// Whether the sandbox's record is on. A cluster keeps none while a node runs 0.1.0.
bool is_recorded(const Services& services, const Sandbox& sandbox);

/// Moves the entries of one sandbox's record from its guest into the store.
class RecordCollector {
 public:
  RecordCollector(const Services& services, std::string sandbox)
      : services_(services), sandbox_(std::move(sandbox)), turns_(services.runtime.io, 1) {}

  /// Collects whenever the guest calls for it, over as many links as it takes, until cancelled.
  Task<void> run(const SandboxMachine& machine);
  /// Collects what the guest has now, unless it is slow to answer.
  Task<void> catch_up(std::shared_ptr<Guest> guest);
  /// Stops the guest's processes and collects the rest, or else records that this has failed.
  /// `guest` is null if there is no link.
  Task<void> finish(std::shared_ptr<Guest> guest);
  /// Records that the guest is gone, with whatever it had not handed over.
  Task<void> note_loss(std::string cause);

 private:
  struct Batch;
  Task<void> follow(std::shared_ptr<Guest> guest);
  /// Stores one batch. Returns whether the guest has more.
  Task<bool> collect(Guest& guest, bool freezes);
  Task<void> collect_all(Guest& guest, bool freezes);
  Task<void> store(Sandbox sandbox, const Batch& batch);

  const Services& services_;
  std::string sandbox_;
  Semaphore turns_;
  bool may_have_strays_ = true;  ///< Parts that were written, and never got their event.
  bool may_have_entries_ = true;
};

}  // namespace airlock
