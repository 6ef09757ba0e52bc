#include "images/image_checks.hpp"

#include "base/crypto.hpp"
#include "events/log/json_file.hpp"
#include "vmm-adapter/machine_folder.hpp"

namespace airlock {
namespace {

constexpr std::chrono::hours part_check_interval{24};

bool file_has_size(const Path& file, std::uint64_t bytes) {
  std::error_code missing;
  return file_size(file, missing) == bytes;
}

bool file_has_digest(const Path& file, const std::string& digest) {
  return exists(file) && to_hex(sha256_of_file(file)) == digest;
}

/// Returns nullopt if the folder is not a part. Goes by name, as 0.1.0's records name no file.
std::optional<Path> main_file_of_part(const Path& folder) {
  const std::string name = folder.filename();
  if (folder.has_extension() || !is_directory(folder) || name.starts_with("base-")) return {};
  if (name.starts_with("kernel-")) return folder / machine_file::kernel;
  if (name.starts_with("initramfs-")) return folder / machine_file::initramfs;
  if (name.starts_with("interpreter-")) return folder / "layer.squashfs";  // From 0.1.0.
  return folder / stock_root_file;
}

Json parse_part_record(const Path& folder) {
  const Path file = folder / part_record_file;
  Json record = Json::parse(read_file(file).value_or(""), nullptr, false);
  if (record.is_object() && record.value("sha256", Json()).is_string() &&
      record.value("bytes", Json()).is_number_unsigned() && record.contains("built_at")) {
    return record;
  }
  throw damaged_file(file);
}

std::map<Path, std::string> digests_in(const Json& record, const Path& main_file) {
  std::map<Path, std::string> digests{{main_file, record.at("sha256").get<std::string>()}};
  const Json others = record.value("others", Json::object());
  for (const auto& other : others.items()) {
    digests[main_file.parent_path() / other.key()] = other.value();
  }
  return digests;
}

}  // namespace

void write_part_record(const Path& main_file, Instant now) {
  const Path folder = main_file.parent_path();
  Json others = Json::object();
  if (const Path modules = folder / machine_file::modules; exists(modules)) {
    others[machine_file::modules] = to_hex(sha256_of_file(modules));
  }
  replace_file(folder / part_record_file, to_text({{"sha256", to_hex(sha256_of_file(main_file))},
                                                   {"bytes", file_size(main_file)},
                                                   {"others", others},
                                                   {"built_at", now}}));
}

Json read_part_record(const Path& main_file) {
  const Path folder = main_file.parent_path();
  Json record = parse_part_record(folder);
  if (!file_has_size(main_file, record.at("bytes"))) throw damaged_file(main_file);
  // The record's mtime is the time of the last check, since hashing a root takes seconds.
  const auto now = std::filesystem::file_time_type::clock::now();
  const auto checked = last_write_time(folder / part_record_file);
  const bool is_due = checked > now || now - checked > part_check_interval;
  bool has_checked = false;
  for (const auto& [file, digest] : digests_in(record, main_file)) {
    if (!is_due && exists(file) && last_write_time(file) <= checked) continue;
    if (!file_has_digest(file, digest)) throw damaged_file(file);
    has_checked = true;
  }
  std::error_code read_only;
  if (has_checked) last_write_time(folder / part_record_file, now, read_only);
  return record;
}

ImageReport check_images(const Path& templates, const Path& images) {
  ImageReport report;
  const auto check = [&](const Path& file, const std::string& digest) {
    ++report.files;
    Result<bool> is_intact = attempt([&] { return file_has_digest(file, digest); });
    if (is_intact.error() != nullptr || !is_intact.value()) report.damaged.push_back(file);
  };
  for (const std::string& name : list_folder(templates / "layers")) {
    const Path file = templates / "layers" / name;
    if (!file.has_extension()) check(file, name);
  }
  for (const std::string& name : list_folder(images)) {
    const Path folder = images / name;
    const std::optional<Path> main_file = main_file_of_part(folder);
    if (!main_file) continue;
    const Result<Done> read = attempt([&] {
      for (const auto& [file, digest] : digests_in(parse_part_record(folder), *main_file)) {
        check(file, digest);
      }
      return Done{};
    });
    if (read.error() != nullptr) report.damaged.push_back(folder / part_record_file);
  }
  // A running server may have removed some meanwhile.
  std::erase_if(report.damaged, [&](const Path& file) {
    const Path folder = file.parent_path();
    return !exists(folder == templates / "layers" ? file : folder);
  });
  return report;
}

Task<void> LayerChecks::require_intact(LayerStack layers) {
  for (const Layer& layer : layers) {
    if (intact_.contains(layer.digest)) continue;
    const Semaphore::Guard alone = co_await reading_.acquire();
    if (intact_.contains(layer.digest)) continue;
    co_await blocking(runtime_.bulk, [&] {
      const Path file = store_.file_of(layer);
      if (!file_has_digest(file, layer.digest)) throw damaged_file(file);
    });
    intact_.insert(layer.digest);
  }
}

}  // namespace airlock
