#include "cli/backup/manifest.hpp"

#include <algorithm>
#include <fstream>

#include "events/support/untrusted_json.hpp"

namespace airlock::cli {
namespace {

constexpr const char* backup_manifest_name = "manifest.jsonl";
constexpr std::size_t manifest_line_bytes_max = 16 * 1024;

bool stays_inside(const Path& path) {
  return path.is_relative() && path.has_filename() && path == path.lexically_normal() &&
         *path.begin() != ".." && path != "." && path.native().find('\0') == std::string::npos;
}

class ManifestLines {
 public:
  explicit ManifestLines(const Path& path) : stream_(File(path, O_RDONLY).path()) {}

  Json next() {
    digest_before_ = hash_.digest();
    ++number_;
    if (!stream_.getline(buffer_.data(), std::ssize(buffer_)) || stream_.eof()) throw bad_line();
    const std::string text(buffer_.data(), stream_.gcount() - 1);
    hash_.update(text).update("\n");
    Result<Json> line = attempt([&] { return parse_untrusted_json(text); });
    if (line.error() != nullptr || !line.value().is_object()) throw bad_line();
    return std::move(line.value());
  }

  template <class Struct>
  [[nodiscard]] Struct as(const Json& line) const {
    Result<Struct> value = attempt([&] { return line.get<Struct>(); });
    if (value.error() != nullptr) throw bad_line();
    return std::move(value.value());
  }

  /// Whether the line just read is the last, and `digest` that of all before it.
  bool ends_with(const Json& digest) {
    return digest == to_hex(digest_before_) && stream_.peek() == std::ifstream::traits_type::eof();
  }

  [[nodiscard]] Failure bad_line() const {
    return damaged_backup("line " + std::to_string(number_) +
                          " of its manifest is wrong or missing");
  }

 private:
  std::ifstream stream_;
  std::string buffer_ = std::string(manifest_line_bytes_max, 0);
  std::uint64_t number_ = 0;
  Sha256 hash_;
  std::string digest_before_;
};

}  // namespace

Failure damaged_backup(const std::string& why) {
  return {Errc::failed_precondition, "the backup is damaged: " + why};
}

BackupManifestWriter::BackupManifestWriter(const Path& backup, const BackupHeader& header)
    : draft_(backup / "manifest.new", O_WRONLY | O_CREAT | O_EXCL) {
  add_line(header);
}

void BackupManifestWriter::add_line(const Json& line) {
  const std::string text = to_text(line) + '\n';
  draft_.write_at(size_, text);
  size_ += text.size();
  hash_.update(text);
}

void BackupManifestWriter::publish() {
  add_line({{"manifest_sha256", to_hex(hash_.digest())}});
  draft_.sync();
  move_path(draft_.path(), draft_.path().parent_path() / backup_manifest_name);
}

BackupHeader read_backup_manifest(const Path& backup,
                                  const std::function<void(const BackupEntry&)>& visit) {
  if (!is_regular_file(backup / backup_manifest_name)) {
    throw Failure(Errc::not_found, backup.string() + " has no " + backup_manifest_name +
                                       ", so it is no backup, or one that was not finished");
  }
  ManifestLines lines(backup / backup_manifest_name);
  const Json first = lines.next();
  if (!first.contains("version") || !first.contains("format") ||
      first.at("format") != BackupHeader{}.format) {
    throw lines.bad_line();
  }
  require_known_version("the backup", lines.as<int>(first.at("version")), BackupHeader{}.version);
  auto header = lines.as<BackupHeader>(first);

  Json line = lines.next();
  for (; !line.contains("manifest_sha256"); line = lines.next()) {
    const auto entry = lines.as<BackupEntry>(line);
    if (!stays_inside(entry.path) || !stays_inside(entry.same_as.value_or(entry.path))) {
      throw lines.bad_line();
    }
    visit(entry);
  }
  if (!lines.ends_with(line.at("manifest_sha256"))) {
    throw damaged_backup("its manifest does not match its checksum");
  }
  return header;
}

}  // namespace airlock::cli
