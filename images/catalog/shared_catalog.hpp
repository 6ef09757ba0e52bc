#pragma once

#include "base/async.hpp"
#include "events/template.hpp"

namespace airlock {

/// Where a cluster keeps its templates. A node's TemplateCatalog is a copy of it.
/// For the I/O thread only.
class SharedCatalog {
 public:
  virtual ~SharedCatalog() = default;

  /// Downloads those of `layers` that this node lacks.
  virtual Task<void> fetch(LayerStack layers) = 0;

  /// Brings this node's TemplateCatalog up to date, if that can be done at once.
  virtual Task<void> catch_up() = 0;
};

}  // namespace airlock
