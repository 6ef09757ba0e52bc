#include "cli/commands/backup/manifest.hpp"

#include <algorithm>
#include <fstream>

#include "base/untrusted_json.hpp"

namespace airlock::cli {
namespace {

constexpr std::size_t manifest_line_bytes_max = 16 * 1024;

bool stays_inside(const Path& path) {
  return path.is_relative() && path.has_filename() && path == path.lexically_normal() &&
         *path.begin() != ".." && path != "." && path.native().find('\0') == std::string::npos;
}

bool fits_into(const BackupBlock& block, const BackupEntry& entry) {
  return block.offset < entry.size && block.sha256.size() == 2 * sha256_bytes &&
         from_hex(block.sha256) && (!block.within || stays_inside(block.within->path));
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
    : draft_(backup / backup_file::manifest_draft, O_WRONLY | O_CREAT | O_EXCL) {
  add_line(header);
}

void BackupManifestWriter::add(const BackupEntry& entry) {
  add_line(entry);
  for (const BackupBlock& block : entry.blocks) add_line(block);
}

void BackupManifestWriter::add_line(const Json& line) {
  const std::string text = to_text(line) + '\n';
  hash_.update(text);
  unwritten_ += text;
  if (unwritten_.size() >= backup_block_bytes) flush();
}

void BackupManifestWriter::flush() {
  draft_.write_at(size_, unwritten_);
  size_ += std::exchange(unwritten_, {}).size();
}

std::uint64_t BackupManifestWriter::finish() {
  add_line({{"manifest_sha256", to_hex(hash_.digest())}});
  flush();
  draft_.sync();
  return size_;
}

BackupHeader read_backup_manifest(const Path& backup,
                                  const std::function<void(BackupEntry)>& visit) {
  if (!is_regular_file(backup / backup_file::manifest)) {
    throw Failure(Errc::not_found, backup.string() + " has no " + backup_file::manifest +
                                       ", so it is no backup, or one that was not finished");
  }
  ManifestLines lines(backup / backup_file::manifest);
  const Json first = lines.next();
  if (!first.contains("version") || !first.contains("format") ||
      first.at("format") != BackupHeader{}.format) {
    throw lines.bad_line();
  }
  require_known_version("the backup", lines.as<int>(first.at("version")), BackupHeader{}.version);
  auto header = lines.as<BackupHeader>(first);

  Json line = lines.next();
  while (!line.contains("manifest_sha256")) {
    auto entry = lines.as<BackupEntry>(line);
    if (!stays_inside(entry.path) || !stays_inside(entry.same_as.value_or(entry.path))) {
      throw lines.bad_line();
    }
    for (line = lines.next(); line.contains("offset"); line = lines.next()) {
      entry.blocks.push_back(lines.as<BackupBlock>(line));
      if (!fits_into(entry.blocks.back(), entry)) throw lines.bad_line();
    }
    visit(std::move(entry));
  }
  if (!lines.ends_with(line.at("manifest_sha256"))) {
    throw damaged_backup("its manifest does not match its checksum");
  }
  return header;
}

}  // namespace airlock::cli
