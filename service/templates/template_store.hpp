#pragma once

#include <set>

#include "events/log/data_directory.hpp"
#include "events/log/event_log.hpp"
#include "images/catalog/template_catalog.hpp"
#include "service/shared/entity_table.hpp"

namespace airlock {

/// Stores tenants' templates, and keeps the TemplateCatalog's copy of them current. A template is
/// its events, and a file of details for its description, each release and each failed build. Such
/// a file is made before the event that needs it, and removed after the one that ends that need.
/// For the I/O thread only.
class TemplateStore {
 public:
  TemplateStore(const Runtime& runtime, DataDirectory data, Entities& entities,
                Templates& templates);

  /// Reads the projections, the details and 0.1.0's records, which blocks.
  void load(const Views& views, const EventLog& log);

  /// Puts 0.1.0's records into the log. It can be repeated.
  Task<void> recover();

  /// Each is durable before anyone sees it. `edit` may throw to refuse, and may be called again.
  Task<void> add(Cause cause, TemplateRecord record);
  Task<void> change(Cause cause, TemplateKey key, std::function<void(TemplateRecord&)> edit);
  Task<void> remove(Cause cause, TemplateKey key);

  [[nodiscard]] EntityTable<TemplateRecord>& entities() { return entities_; }

 private:
  void read_details(TemplateRecord& record);
  void read_old_record(const Path& file);
  void settle_stray_details(const EventLog& log) const;
  void set_release_aside(const Path& file, const TemplateImage& image) const;
  Task<void> remove_old_record(std::string id);
  Task<void> write_details(const TemplateRecord& record);
  Task<void> remove_details(const TemplateRecord& record);

  Runtime runtime_;
  DataDirectory data_;
  Templates& templates_;
  EntityTable<TemplateRecord> entities_;
  std::map<std::string, std::set<std::string>> details_;  ///< The files that each template has.
  std::map<std::string, Path> old_records_;  ///< 0.1.0's files that are not yet in the log, by id.
  bool has_recovered_ = false;
};

}  // namespace airlock
