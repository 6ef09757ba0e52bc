#include "storage/image_record.hpp"

#include <sys/file.h>
#include <unistd.h>

#include "base/json.hpp"

namespace airlock::storage {

// Ranges are stored as arrays, not objects, since there can be thousands.
static void to_json(Json& json, const PageRange& range) { json = {range.first, range.count}; }
static void from_json(const Json& json, PageRange& range) { range = {json.at(0), json.at(1)}; }

using airlock::from_json;
using airlock::to_json;

BOOST_DESCRIBE_STRUCT(PageTable, (), (pages, leaves, pointers))
BOOST_DESCRIBE_STRUCT(DiskReport, (), (written, next_epoch))
BOOST_DESCRIBE_STRUCT(ImageRecord, (),
                      (memory, disk, state_checksum, disk_epoch, disk_report, mapped_memory,
                       hot_pages, template_packs, own_packs, is_captured))

std::map<PackId, std::int64_t> ImageRecord::pointers() const {
  std::map<PackId, std::int64_t> both = memory.pointers;
  for (const auto& [pack, count] : disk.pointers) both[pack] += count;
  return both;
}

// The checksum is the first field, and covers all the text after it.
static std::string encode_record(const ImageRecord& record) {
  Json json = record;
  json["version"] = image_version;
  const std::string rest = ',' + to_text(json).substr(1);
  return R"({"checksum":)" + std::to_string(checksum_of(rest)) + rest;
}

void write_image(const Path& folder, const ImageRecord& record) {
  sync_path(folder);
  replace_file(folder / image_file, encode_record(record));
  std::filesystem::remove(folder / parent_file);
}

void write_parent(const Path& folder, const ImageRecord& record) {
  const Path draft = folder / (std::string(parent_file) + ".new");
  File(draft, O_WRONLY | O_CREAT | O_TRUNC).write_at(0, encode_record(record));
  rename(draft, folder / parent_file);
}

std::optional<ImageRecord> read_record(const Path& file) {
  const std::optional<std::string> text = read_file(file);
  if (!text) return std::nullopt;
  const Json json = Json::parse(*text, nullptr, false);
  if (json.contains("version") && json.at("version").is_number_integer()) {
    require_known_version("the memory image", json.at("version"), image_version);
    if (json.at("version") < image_version && !json.contains("checksum")) return std::nullopt;
    const std::string_view rest =
        std::string_view(*text).substr(std::min(text->find(','), text->size()));
    if (json.value("checksum", Json()) == checksum_of(rest)) return json.get<ImageRecord>();
  }
  throw damaged_store(file.filename().string() + " does not match its checksum");
}

// parent.json is never synced, so after a power cut it can name packs that have gone.
ImageRecord read_parent(const Path& folder) try {
  ImageRecord record = read_record(folder / parent_file).value_or(ImageRecord{});
  for (const auto& [pack, count] : record.pointers()) {
    if (!exists(folder / pack_name(pack))) return {};
  }
  return record;
} catch (const Failure& failure) {
  if (!is_damage(failure.error())) throw;
  return {};
}

File lock_folder(const Path& folder) {
  File lock(folder, O_RDONLY | O_DIRECTORY);
  if (TEMP_FAILURE_RETRY(flock(lock.descriptor(), LOCK_EX)) != 0) {
    throw_system_failure("lock " + folder.string());
  }
  return lock;
}

void remove_unused_packs(const Path& folder) {
  const std::optional<ImageRecord> image = read_record(folder / image_file);
  const auto used = image ? image->pointers() : read_parent(folder).pointers();
  for (const std::string& name : list_folder(folder)) {
    const std::optional<PackId> pack = pack_named(name);
    if (pack && !used.contains(*pack)) std::filesystem::remove(folder / name);
  }
}

bool link_if_present(const Path& from, const Path& to) {
  if (link(from.c_str(), to.c_str()) == 0) return true;
  if (errno == ENOENT && exists(to.parent_path())) return false;
  const bool has_too_many_names = errno == EMLINK;
  if (errno != EXDEV && errno != EPERM && !has_too_many_names) {
    throw_system_failure("link " + from.string() + " to " + to.string());
  }
  copy_sparse_file(from, to);
  permissions(to, status(from).permissions());
  sync_path(to);
  // The copy takes the original's place, so that the next 65,000 links need no copies of their own.
  const Path successor = from.string() + ".next";
  if (has_too_many_names && link(to.c_str(), successor.c_str()) == 0) rename(successor, from);
  return true;
}

}  // namespace airlock::storage
