// The part of TemplateCatalog that changes records.
#include <spdlog/spdlog.h>

#include "events/log/json_file.hpp"
#include "images/catalog/template_catalog.hpp"

namespace airlock {

Path TemplateCatalog::record_file(const TemplateKey& key) const {
  const std::string suffix = key.tenant == default_tenant ? "" : '@' + key.tenant;
  return folder_ / "records" / (key.name + suffix + ".json");
}

std::optional<TemplateRecord> TemplateCatalog::copy_of(const TemplateKey& key) const {
  const auto found = records_.find(key);
  return found == records_.end() ? std::nullopt : std::optional(found->second);
}

void TemplateCatalog::set_mark(const Path& record) const {
  const Path mark = mark_of(record);
  if (exists(mark)) return;
  std::ignore = File(mark, O_WRONLY | O_CREAT);
  sync_path(mark.parent_path());
}

// A crash can leave a record with no mark, but never the reverse.
Task<void> TemplateCatalog::write_record(TemplateKey key,
                                         std::optional<TemplateRecord> record) const {
  const Path file = record_file(key);
  co_await blocking(runtime_.pool, [&] {
    if (record) {
      write_json_file(file, *record);
      // The change has been made, and the next start sets a mark that is lacking.
      std::ignore = attempt([&] { return set_mark(file), Done{}; });
      return;
    }
    remove_path(mark_of(file));
    sync_path(mark_of(file).parent_path());
    remove_path(file);
    sync_path(file.parent_path());
  });
}

void TemplateCatalog::replace_record(const TemplateKey& key, std::optional<TemplateRecord> record) {
  damaged_.erase(record_file(key));  // A cluster's copy mends it.
  if (const auto before = records_.find(key); before != records_.end()) {
    retire(before->second, record.value_or(TemplateRecord{}));
  }
  if (record) {
    records_[key] = std::move(*record);
  } else {
    records_.erase(key);
    ask_for_tidying();
  }
  on_change();
}

Task<void> TemplateCatalog::edit_record(TemplateKey key, SharedCatalog::Edit edit) {
  if (shared_ != nullptr) {
    co_await shared_->edit(key, std::move(edit));
    // So that a backup after the answer has it. The change holds even if this fails.
    if (const std::optional<Error> error = co_await error_from(save_copy(key)))
      spdlog::warn("cannot save this node's copy of {}: {}", key.name, error->message);
    co_return;
  }
  const Semaphore::Guard alone = co_await editing_.acquire();
  require_undamaged(key);
  std::optional<TemplateRecord> changed = copy_of(key);
  edit(changed);
  co_await write_record(key, changed);
  replace_record(key, std::move(changed));
}

// A node's files serve its backups.
Task<void> TemplateCatalog::save_copy(TemplateKey key) {
  const Semaphore::Guard alone = co_await editing_.acquire();
  co_await write_record(key, copy_of(key));
}

void TemplateCatalog::mirror(const TemplateKey& key, std::optional<TemplateRecord> record) {
  if (Json(record) == Json(copy_of(key))) return;
  replace_record(key, std::move(record));
  spawn(runtime_.io, save_copy(key));
}

Task<void> TemplateCatalog::add(TemplateRecord record) {
  co_await edit_record(record.key(), [&](std::optional<TemplateRecord>& stored) {
    if (StockTemplates::is_stock(record.name) || stored) {
      throw Failure(Errc::conflict, "there is a template '" + record.name + "' already");
    }
    stored = record;
  });
}

Task<void> TemplateCatalog::change(TemplateKey key, std::function<void(TemplateRecord&)> edit) {
  co_await edit_record(key, [&](std::optional<TemplateRecord>& stored) {
    stored = record(key);
    edit(*stored);
  });
}

Task<void> TemplateCatalog::remove(TemplateKey key) {
  co_await edit_record(key, [&](std::optional<TemplateRecord>& stored) {
    if (!std::ranges::all_of(record(key).builds, &BuildRecord::ended)) {
      throw Failure(Errc::conflict, "'" + key.name + "' is being built; wait, or cancel the build");
    }
    stored.reset();
  });
}

}  // namespace airlock
