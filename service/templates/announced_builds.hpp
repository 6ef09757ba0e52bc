#pragma once

#include <deque>

#include "service/templates/build_queue.hpp"

namespace airlock {

struct AnnouncedBuild {
  std::string name;
  std::vector<std::string> tags;
  RequestedSize size;
  int free_disk_mib = 0;
  std::string id;
  Instant announced_at;
};

/// Builds that a client asks for in parts: first a name, then files, and last the plan.
/// Until then a build is only in memory, so one that never starts leaves nothing behind.
class AnnouncedBuilds {
 public:
  static constexpr std::chrono::hours lifetime{2};

  AnnouncedBuilds(const RequestContext& context, BuildQueue& queue)
      : context_(context), queue_(queue) {}

  /// Returns the build's id.
  std::string announce(const Caller& caller, AnnouncedBuild build);
  [[nodiscard]] bool is_waiting(const Caller& caller, const std::string& name,
                                const std::string& id);

  /// Whether files were uploaded under the client's `label`. If so, they are kept an hour longer.
  Task<bool> has_files(Caller caller, std::string label);
  /// Stores an upload under `label`. `source` returns an empty string at its end.
  Task<void> receive_files(Caller caller, std::string label,
                           std::function<Task<std::string>()> source);

  /// The plan's steps have labels in place of blobs. Makes the template if there is none.
  Task<void> start(Caller caller, std::string name, std::string id, BuildPlan plan);

 private:
  struct Upload {
    std::string label;
    std::string blob;
  };

  /// A tenant's builds and uploads, oldest first. The oldest are dropped to make room.
  struct Pending {
    std::deque<AnnouncedBuild> builds;
    std::deque<Upload> uploads;
  };

  Pending& pending_of(const Caller& caller);
  /// The blob uploaded under `label`, or empty. Looking it up makes it the newest upload.
  std::string blob_of(const Caller& caller, const std::string& label);

  RequestContext context_;
  BuildQueue& queue_;
  std::map<std::string, Pending> tenants_;
};

}  // namespace airlock
