#include "service/templates/template_store.hpp"

#include <spdlog/spdlog.h>

#include "events/log/json_file.hpp"
#include "service/templates/template_rules.hpp"
#include "vmm-adapter/machine_folder.hpp"

namespace airlock {
namespace {

constexpr int details_version = 1;

/// False if the file is missing or damaged.
bool read_if_intact(const Path& file, int version_newest,
                    const std::function<void(const Json&)>& decode) try {
  return read_json_file(file, version_newest, decode);
} catch (const Failure& failure) {
  if (!is_damaged_file(failure.error())) throw;
  return false;
}

std::set<std::string> details_needed_by(const TemplateRecord& record) {
  std::set<std::string> ids;
  if (const std::optional<std::string> id = description_id(record)) ids.insert(*id);
  for (const ReleaseRecord& release : record.releases) ids.insert(release.id);
  for (const BuildRecord& build : record.builds) ids.insert(build.id);
  return ids;
}

/// 0.1.0 named a record's file `NAME.json`, or `NAME@TENANT.json`.
TemplateKey key_of_old_record(const Path& file) {
  const std::string stem = file.stem();
  const std::size_t at = stem.find('@');
  return {at == std::string::npos ? default_tenant : stem.substr(at + 1), stem.substr(0, at)};
}

}  // namespace

TemplateStore::TemplateStore(const Runtime& runtime, DataDirectory data, Entities& entities,
                             Templates& templates)
    : runtime_(runtime),
      data_(std::move(data)),
      templates_(templates),
      entities_(
          runtime, entities,
          {[this](const TemplateRecord& record) { require_catalog(templates_).remember(record); },
           std::bind_front(&TemplateStore::write_details, this),
           std::bind_front(&TemplateStore::remove_details, this)}) {}

void TemplateStore::load(const Views& views, const EventLog& log) {
  if (templates_.catalog() == nullptr) return;
  for (TemplateRecord& record : views.all<TemplateRecord>(template_stream_prefix)) {
    read_details(record);
    entities_.remember(std::move(record));
  }
  const Path old_folder = data_.templates() / "records";
  for (const std::string& name : list_folder(old_folder)) {
    if (name.ends_with(".json")) read_old_record(old_folder / name);
  }
  settle_stray_details(log);
}

void TemplateStore::read_details(TemplateRecord& record) {
  const TemplateCatalog& catalog = require_catalog(templates_);
  for (ReleaseRecord& release : record.releases) {
    const Path file = catalog.details_of(release.id);
    release.is_damaged = !read_if_intact(file, details_version, [&](const Json& stored) {
      stored.at("image").at("config").get_to(release.image.config);
    });
    if (!release.is_damaged) {
      details_[record.id].insert(release.id);
    } else {
      spdlog::error("{}, or build {} again", damaged_file(file).what(), record.name);
    }
  }
  if (const std::optional<std::string> id = std::exchange(record.description, std::nullopt)) {
    const Path file = catalog.details_of(*id);
    const auto decode = [&](const Json& stored) {
      record.description = stored.at("description").get<std::string>();
    };
    if (read_if_intact(file, details_version, decode)) {
      details_[record.id].insert(*id);
    } else {
      spdlog::error("{}, or describe {} again", damaged_file(file).what(), record.name);
    }
  }
  for (BuildRecord& build : record.builds) {
    if (!build.error) continue;
    build.error = "the reason was not kept; see the build's log";
    read_if_intact(catalog.details_of(build.id), details_version, [&](const Json& stored) {
      build.error = stored.at("error").get<std::string>();
    });
    details_[record.id].insert(build.id);
  }
}

void TemplateStore::read_old_record(const Path& file) {
  const TemplateKey key = key_of_old_record(file);
  TemplateRecord record{.tenant = key.tenant, .name = key.name};
  // Already imported: a crash came between the import and the file's removal.
  if (entities_.all().contains(stream_of(record))) return remove_path(file);

  const bool is_intact = read_if_intact(file, record.version, [&](const Json& stored) {
    record = stored.get<TemplateRecord>();
    if (record.key() != key) throw damaged_file(file);
  });
  if (is_intact) {
    record.version = TemplateRecord().version;
    record.changed_at = modified_at(file);
    old_records_[stream_of(record)] = file;
    entities_.remember(record);
  } else {
    require_catalog(templates_).note_damage(key, file);
    spdlog::error("{}, or give its template up by removing it", damaged_file(file).what());
  }
}

// A crash can leave the file of a deleted release, and a log that has lost events the files of
// releases that it has never heard of.
void TemplateStore::settle_stray_details(const EventLog& log) const {
  const TemplateCatalog& catalog = require_catalog(templates_);
  std::set<std::string> needed;
  for (const auto& [key, record] : catalog.records()) needed.merge(details_needed_by(record));
  bool has_lost_events = exists(data_.repair_mark());
  for (const std::string& id : list_folder(catalog.details_of(""))) {
    if (needed.contains(id)) continue;
    const Path file = catalog.details_of(id);
    std::optional<TemplateImage> image;
    std::string stream;
    read_if_intact(file, details_version, [&](const Json& stored) {
      stream = stored.at("template");
      if (stored.contains("image")) image = stored["image"].get<TemplateImage>();
    });
    const auto names_it = [&](const Record& record) {
      return record.bytes.find(id) != std::string::npos;
    };
    if (image && std::ranges::none_of(log.records_of_stream(stream), names_it)) {
      set_release_aside(file, *image);
      has_lost_events = true;
    } else {
      remove_path(file);
    }
  }
  if (!has_lost_events) return;
  for (const std::string& name : list_folder(catalog.log_of(""))) {
    if (needed.contains(Path(name).stem())) continue;
    std::ignore = data_.set_aside(catalog.log_of(name), runtime_.clock.now());
  }
}

void TemplateStore::set_release_aside(const Path& file, const TemplateImage& image) const {
  const Instant now = runtime_.clock.now();
  for (const Layer& layer : image.all_layers()) {
    const Path from = require_catalog(templates_).layers().file_of(layer);
    const Path to = data_.place_aside(from, now);
    make_folder(to.parent_path());
    if (exists(from) && !exists(to)) share_file(from, to);
  }
  spdlog::error("the log does not account for {}, so it is set aside as {}, with its layers",
                file.string(), data_.set_aside(file, now).string());
}

Task<void> TemplateStore::recover() {
  if (std::exchange(has_recovered_, true)) co_return;
  for (const auto& [id, file] : std::map(old_records_)) {
    // A server must start on a full disk too. The file then stays for the next start.
    if (const std::optional<Error> error =
            co_await error_from(entities_.adopt(entities_.all().at(id)))) {
      spdlog::warn("cannot put {} into the log: {}", file.string(), error->message);
    } else {
      co_await remove_old_record(id);
    }
  }
}

Task<void> TemplateStore::remove_old_record(std::string id) {
  if (!old_records_.contains(id)) co_return;
  co_await blocking(runtime_.pool, [file = old_records_.at(id)] {
    remove_path(file);
    sync_path(file.parent_path());
    std::error_code not_empty;
    std::filesystem::remove(file.parent_path(), not_empty);
  });
  old_records_.erase(id);
}

Task<void> TemplateStore::write_details(const TemplateRecord& record) {
  const auto write = [&](std::string id, const char* name, Json value) -> Task<void> {
    const Json content{{"version", details_version}, {"template", record.id}, {name, value}};
    const Path file = require_catalog(templates_).details_of(id);
    co_await blocking(runtime_.pool, [&] { write_json_file(file, content); });
    details_[record.id].insert(id);
  };
  if (const auto id = description_id(record); id && !details_[record.id].contains(*id)) {
    co_await write(*id, "description", *record.description);
  }
  for (const ReleaseRecord& release : record.releases) {
    if (release.is_damaged || details_[record.id].contains(release.id)) continue;
    co_await write(release.id, "image", release.image);
  }
  for (const BuildRecord& build : record.builds) {
    if (!build.error || details_[record.id].contains(build.id)) continue;
    // A build that has filled the disk must still be able to end.
    co_await error_from(write(build.id, "error", *build.error));
  }
}

Task<void> TemplateStore::remove_details(const TemplateRecord& record) {
  // If its import has failed, the file would undo a deletion at the next start.
  co_await remove_old_record(record.id);
  std::set<std::string> unneeded = details_[record.id];
  for (const std::string& id : details_needed_by(record)) unneeded.erase(id);
  for (const std::string& id : unneeded) {
    details_[record.id].erase(id);
    const Path file = require_catalog(templates_).details_of(id);
    // The change has been made, and the next start removes what is left.
    co_await error_from(blocking(runtime_.pool, [&] { remove_path(file); }));
  }
}

Task<void> TemplateStore::add(Cause cause, TemplateRecord record) {
  const TemplateCatalog& catalog = require_catalog(templates_);
  co_await entities_.put(std::move(cause), [&] {
    catalog.require_undamaged(record.key());
    if (is_reserved_name(record.name) || catalog.records().contains(record.key())) {
      throw Failure(Errc::conflict, "there is a template '" + record.name + "' already");
    }
    return record;
  });
}

Task<void> TemplateStore::change(Cause cause, TemplateKey key,
                                 std::function<void(TemplateRecord&)> edit) {
  co_await entities_.put(std::move(cause), [&] {
    TemplateRecord record = require_catalog(templates_).record(key);
    edit(record);
    return record;
  });
}

Task<void> TemplateStore::remove(Cause cause, TemplateKey key) {
  return change(std::move(cause), std::move(key), [](TemplateRecord& record) {
    if (!std::ranges::all_of(record.builds, &BuildRecord::ended)) {
      throw Failure(Errc::conflict,
                    "'" + record.name + "' is being built; wait, or cancel the build");
    }
    record = record.deleted();
  });
}

}  // namespace airlock
