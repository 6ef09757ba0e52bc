#include "cli/commands/templates/build_context.hpp"

#include <set>

#include <fmt/core.h>
#include <fnmatch.h>
#include <sys/stat.h>

#include <boost/algorithm/string/erase.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <sstream>

#include "base/crypto.hpp"
#include "base/error.hpp"
#include "base/json.hpp"
#include "images/build/tar_writer.hpp"

namespace airlock::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t read_bytes = 256 * 1024;

/// Whether the pattern matches `name` or a folder above it.
bool matches(const std::vector<std::string>& pattern, const Path& name) {
  std::set<std::size_t> reached{0};  // How many of the pattern's parts can have been used.
  for (const Path& part : name) {
    std::set<std::size_t> next;
    for (std::size_t used : reached) {
      for (; used < pattern.size() && pattern[used] == "**"; ++used) next.insert({used, used + 1});
      if (used < pattern.size() && fnmatch(pattern[used].c_str(), part.c_str(), 0) == 0) {
        next.insert(used + 1);
      }
    }
    if (next.contains(pattern.size())) return true;
    reached = std::move(next);
  }
  return false;
}

/// Why a pattern would leave in what it was meant to keep out. Null if it is sound.
const char* fault_in_pattern(const std::string& pattern) {
  if (attempt([&] { return Json(pattern).dump(); }).error() != nullptr) return "is not UTF-8";
  bool in_brackets = false;
  for (std::size_t at = 0; at < pattern.size(); ++at) {
    if (pattern[at] == '[' || pattern[at] == ']') in_brackets = pattern[at] == '[';
    if (pattern[at] != '\\') continue;
    ++at;
    if (at == pattern.size() ||
        std::string_view("*?[]\\!#^- ").find(pattern[at]) == std::string_view::npos) {
      return "has a backslash; write / between folders";
    }
  }
  return in_brackets ? "has a [ with no ]" : nullptr;
}

void add_file(TarWriter& writer, Sha256& key, const Path& file, const Path& name) {
  struct stat status{};
  if (lstat(file.c_str(), &status) != 0) throw_system_failure("examine " + file.string());
  if (S_ISSOCK(status.st_mode)) return;  // It has no content, and Docker leaves it out too.
  const TarEntry entry = new_tar_entry(status.st_mode & S_IFMT, status.st_mode & ALLPERMS);
  archive_entry_set_mtime(entry.get(), status.st_mtime, 0);
  archive_entry_set_rdev(entry.get(), status.st_rdev);
  const std::string target = S_ISLNK(status.st_mode) ? read_symlink(file) : Path();
  if (S_ISLNK(status.st_mode)) archive_entry_copy_symlink(entry.get(), target.c_str());
  key.update(fmt::format("{1}{0}{2}{0}{3} {4} {5}{0}", '\0', name.native(), target, status.st_mode,
                         status.st_rdev, S_ISREG(status.st_mode) ? status.st_size : 0));
  if (!S_ISREG(status.st_mode)) return writer.begin(entry, name);

  const File content(file, O_RDONLY);
  archive_entry_set_size(entry.get(), status.st_size);
  writer.begin(entry, name);
  for (off_t at = 0; at < status.st_size; at += read_bytes) {
    const std::string part = content.read_at(at, read_bytes);
    key.update(part);
    writer.write(part);
  }
}

}  // namespace

IgnoreRules::IgnoreRules(std::string text) {
  if (text.find('\0') != std::string::npos) {
    throw Failure(Errc::invalid_request, "it has NUL bytes, as UTF-16 has; save it as UTF-8");
  }
  // Files that were joined have a byte order mark each.
  boost::algorithm::erase_all(text, "\xEF\xBB\xBF");
  boost::algorithm::replace_all(text, "\r\n", "\n");
  std::ranges::replace(text, '\r', '\n');
  std::istringstream lines(text);
  int number = 0;
  for (std::string line; std::getline(lines, line);) {
    ++number;
    boost::algorithm::trim(line);
    if (line.starts_with('#')) continue;
    if (const char* fault = fault_in_pattern(line)) {
      throw Failure(Errc::invalid_request, "line " + std::to_string(number) + ' ' + fault);
    }
    Rule rule{.is_exception = line.starts_with('!')};
    if (rule.is_exception) line = boost::algorithm::trim_copy(line.substr(1));
    for (const Path& part : Path(line).lexically_normal().relative_path()) {
      std::string word = part;
      if (word.starts_with("**") && word != "**") rule.parts.emplace_back("**");
      if (!word.empty() && word != ".") rule.parts.push_back(std::move(word));
    }
    if (!rule.parts.empty()) rules_.push_back(std::move(rule));
  }
}

bool IgnoreRules::excludes(const Path& name) const {
  bool excluded = false;
  for (const Rule& rule : rules_) {
    if (matches(rule.parts, name)) excluded = !rule.is_exception;
  }
  return excluded;
}

bool IgnoreRules::has_exceptions() const {
  return std::ranges::any_of(rules_, &Rule::is_exception);
}

IgnoreRules read_ignore_rules(const Path& context, const Path& dockerfile) {
  for (const Path& file :
       {Path(dockerfile.string() + ".dockerignore"), context / ".dockerignore"}) {
    if (!exists(fs::symlink_status(file))) continue;
    try {
      const std::optional<std::string> text = read_file(file);
      if (!text) throw Failure(Errc::invalid_request, "it is a link to nothing");
      return IgnoreRules(*text);
    } catch (const Failure& failure) {
      throw Failure(failure.code(), file.string() + ": " + failure.what());
    }
  }
  return IgnoreRules();
}

FolderArchive archive_folder(const Path& folder, const IgnoreRules& ignored) {
  std::set<Path> names;  // In order, so that the same files give the same archive.
  for (auto file = fs::recursive_directory_iterator(folder); file != end(file); ++file) {
    Path name = file->path().lexically_relative(folder);
    if (!ignored.excludes(name)) {
      while (!name.empty() && names.insert(name).second) name = name.parent_path();
    } else if (!ignored.has_exceptions()) {
      file.disable_recursion_pending();
    }
  }
  File archive(fs::temp_directory_path(), O_TMPFILE | O_RDWR);
  TarWriter writer("/proc/self/fd/" + std::to_string(archive.descriptor()));
  Sha256 key;
  for (const Path& name : names) add_file(writer, key, folder / name, name);
  writer.finish();
  return {std::move(archive), to_hex(key.digest())};
}

}  // namespace airlock::cli
