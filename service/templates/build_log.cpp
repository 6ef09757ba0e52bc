#include "service/templates/build_log.hpp"

#include <cstring>

#include "events/masking.hpp"

namespace airlock {
namespace {

constexpr std::uint64_t log_bytes_max = 16 * 1024 * 1024;
constexpr std::uint64_t log_lines_max = 250'000;
constexpr std::uint64_t shown_line_bytes_max = 8 * 1024;
constexpr std::size_t held_word_bytes_max = 4096;

/// The entry for one line in a build log's second file. This is a stored format.
struct LineMark {
  std::uint64_t offset = 0;
  std::int64_t time_ms = 0;
  std::uint32_t bytes = 0;
  std::uint32_t level = 0;
};

Path marks_of(const Path& log) { return log.string() + ".lines"; }

}  // namespace

Task<void> BuildLog::say(std::string line, LogLevel level) {
  if (!held_word_.empty()) co_await append(std::exchange(held_word_, {}), LogLevel::info);
  if (line_start_ < size_) co_await append("\n", LogLevel::info);
  co_await append(std::move(line) + '\n', level);
}

Task<void> BuildLog::add_output(std::string text, LogLevel level) {
  if (full_) co_return;
  text.insert(0, std::exchange(held_word_, {}));
  const std::size_t word = text.find_last_of(" \t\r\n") + 1;
  if (text.size() - word <= held_word_bytes_max && text.find(':', word) != std::string::npos) {
    held_word_ = text.substr(word);
    text.resize(word);
  }
  if (text.empty()) co_return;
  full_ = size_ + text.size() > log_bytes_max || lines_ >= log_lines_max;
  co_await (full_
                ? say("The log has reached 16 MiB or 250,000 lines, so further output is left out",
                      LogLevel::warning)
                : append(std::move(text), level));
}

Task<void> BuildLog::append(std::string text, LogLevel level) {
  text = mask_passwords(text);
  const std::int64_t now = runtime_.clock.now().time_since_epoch().count();
  std::uint64_t start = line_start_;
  std::string marks;
  co_await blocking(runtime_.pool, [&] {
    for (std::size_t end = 0; (end = text.find('\n', end)) != std::string::npos; ++end) {
      const LineMark mark{start, now, static_cast<std::uint32_t>(size_ + end - start),
                          static_cast<std::uint32_t>(level)};
      if (mark.bytes > 0) marks.append(reinterpret_cast<const char*>(&mark), sizeof mark);
      start = size_ + end + 1;
    }
    File(file_, O_WRONLY | O_CREAT).write_at(size_, text);
    File(marks_of(file_), O_WRONLY | O_CREAT).write_at(lines_ * sizeof(LineMark), marks);
  });
  size_ += text.size();
  line_start_ = start;
  lines_ += marks.size() / sizeof(LineMark);
  changed_.notify();
}

void BuildLog::close() {
  closed_ = true;
  changed_.notify();
}

Task<void> BuildLog::await_beyond(std::uint64_t offset) {
  co_await changed_.until([&] { return closed_ || size_ > offset; });
}

std::vector<LogLine> BuildLog::read_lines(const Path& file, std::uint64_t first,
                                          std::size_t limit) {
  const std::optional<File> index = File::open_if_present(marks_of(file), O_RDONLY);
  if (!index || first >= index->size() / sizeof(LineMark)) return {};
  const std::string marks = index->read_at(first * sizeof(LineMark), limit * sizeof(LineMark));
  const File text(file, O_RDONLY);
  std::vector<LogLine> lines;
  for (std::size_t at = 0; at + sizeof(LineMark) <= marks.size(); at += sizeof(LineMark)) {
    LineMark mark;
    std::memcpy(&mark, &marks[at], sizeof mark);
    lines.push_back(
        {Instant(Duration(mark.time_ms)), static_cast<LogLevel>(mark.level),
         text.read_at(mark.offset, std::min<std::uint64_t>(mark.bytes, shown_line_bytes_max))});
    if (mark.bytes > shown_line_bytes_max) lines.back().text += " [cut at 8 KiB]";
  }
  return lines;
}

}  // namespace airlock
