#pragma once

#include "base/async.hpp"
#include "images/catalog/template_record.hpp"

namespace airlock {

/// Where a cluster keeps its templates. A node's TemplateCatalog is a copy of it.
/// For the I/O thread only.
class SharedCatalog {
 public:
  /// Empty stands for no template. It may throw to refuse, and may be called more than once.
  using Edit = std::function<void(std::optional<TemplateRecord>&)>;

  virtual ~SharedCatalog() = default;

  /// First uploads the layers of any release that `edit` adds. The copy has the change on return.
  virtual Task<void> edit(TemplateKey key, Edit edit) = 0;

  /// Downloads those that this node lacks.
  virtual Task<void> fetch(LayerStack layers) = 0;

  /// Brings the copy up to date, if that can be done at once.
  virtual Task<void> catch_up() = 0;
};

}  // namespace airlock
