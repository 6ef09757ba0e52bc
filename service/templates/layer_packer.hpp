#pragma once

#include "service/templates/builder_link.hpp"

namespace airlock {

/// Turns archives into layers, in a sandbox with no network, which starts when it is first needed.
class LayerPacker {
 public:
  explicit LayerPacker(const RunningBuild& build)
      : build_(build), sandbox_(build.context, build.tenant, build.id), link_(build, sandbox_) {}

  /// From a layer in OCI's format. The result has one layer, or none if that is empty.
  Task<LayerStack> pack(Path archive);
  /// From an upload of `docker save`'s, or of an OCI layout. The value is the image's `config`.
  Task<CachedWork> load(std::string upload);

  /// Merges layers until a VM has a drive for each, and one to spare.
  Task<void> fit(LayerStack& stack);

 private:
  Task<CachedWork> perform(std::string task, Json request);

  const RunningBuild& build_;
  BuildSandbox sandbox_;
  BuilderLink link_;
};

/// The spec of a sandbox that runs guest/builder. It logs if its template has to be built first.
Task<SandboxSpec> prepare_builder(const RunningBuild& build);

}  // namespace airlock
