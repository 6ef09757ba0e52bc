#pragma once

#include "service/templates/build_sandbox.hpp"
#include "service/templates/running_build.hpp"

namespace airlock {

class PipeReader;

/// The host's side of the dialogue with guest/builder, in one sandbox. The guest names a file only
/// by the slot in which it has been lent, and so reaches no other. See docs/internals/builds.md.
class BuilderLink {
 public:
  /// Returns an image that a Dockerfile names, with its `config` as the value.
  using BaseFinder = std::function<Task<CachedWork>(std::string name, bool may_be_template)>;

  BuilderLink(const RunningBuild& build, BuildSandbox& sandbox)
      : build_(build), sandbox_(sandbox) {}

  /// Each returns what stands for the files in a request.
  Task<Json> lend_file(Path file);
  Json lend(const LayerStack& layers);

  Task<CachedWork> perform(std::string task, Json request, BaseFinder find_base = {});

 private:
  struct Dialogue {
    std::string task;
    BaseFinder find_base;
    GuestPipe& pipe;
    PipeReader& reader;
  };

  Task<CachedWork> converse(Dialogue dialogue);
  /// Returns the answer, if the message wants one.
  Task<std::optional<Json>> serve(Dialogue& dialogue, const Json& message);
  Task<Json> supply_base(const BaseFinder& find_base, const Json& message);
  Task<Json> take_layer(PipeReader& reader, std::uint64_t bytes);
  Task<void> start_drive();
  std::size_t add_slot(Path file);
  Json describe(const CachedWork& work) {
    return {{"layers", lend(work.layers)}, {"value", work.value}};
  }
  [[nodiscard]] CachedWork work_in(const Json& message) const;

  const RunningBuild& build_;
  BuildSandbox& sandbox_;
  /// The kernel reads slot 0 when it looks for partitions, so that stays empty.
  std::shared_ptr<std::vector<Path>> slots_ = std::make_shared<std::vector<Path>>(1);
  std::map<std::size_t, Layer> layers_;  ///< By slot.
  std::size_t entries_written_ = 0;
  bool has_drive_ = false;
};

}  // namespace airlock
