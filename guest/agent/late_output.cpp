#include "guest/agent/late_output.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <tuple>

namespace airlock::guest {
namespace {

constexpr const char* late_output_folder = "/run/airlock-output";
constexpr const char* rotated_log_suffix = ".1";
constexpr std::size_t log_bytes_max = 512 * 1024;
// The unused ends of two pages, so that many short logs count too.
constexpr std::size_t log_overhead_bytes = 8192;

}  // namespace

LateOutput::LateOutput(EventLoop& loop, std::size_t bytes_max)
    : loop_(loop), bytes_max_(bytes_max) {
  mkdir(late_output_folder, 0755);
  folder_ = open_file(late_output_folder, O_RDONLY | O_DIRECTORY);
}

void LateOutput::adopt(Descriptor pipe, Writer writer) {
  const int number = pipe.number();
  Source& source = sources_[number];
  source.pipe = std::move(pipe);
  source.writer = std::move(writer);
  std::ranges::replace(source.writer.process, '/', '_');
  source.watch.emplace(loop_, source.pipe, EPOLLIN, [this, number] { read_from(number); });
}

// One read per turn of the loop, so that an endless writer starves nothing else.
void LateOutput::read_from(int pipe) {
  static std::array<char, 64 * 1024> block;
  const ssize_t count = read(pipe, block.data(), block.size());
  if (count > 0) keep(sources_.at(pipe).writer, {block.data(), static_cast<std::size_t>(count)});
  if (count == 0 || (count < 0 && errno != EAGAIN)) sources_.erase(pipe);
}

// Errors are ignored: a user may have filled /run, and the writer must go on all the same.
void LateOutput::keep(const Writer& writer, std::string_view bytes) {
  const std::string name = writer.process + ".log";
  if (const auto known = std::ranges::find(logs_, name, &Log::name); known != logs_.end()) {
    logs_.splice(logs_.begin(), logs_, known);
  } else {
    logs_.push_front({name});
    bytes_used_ += log_overhead_bytes;
  }
  Log& log = logs_.front();
  const int folder = folder_.number();
  if (log.bytes + bytes.size() > log_bytes_max) {
    std::ignore = renameat(folder, name.c_str(), folder, (name + rotated_log_suffix).c_str());
    bytes_used_ -= std::exchange(log.older_bytes, std::exchange(log.bytes, 0));
  }
  log.bytes += bytes.size();
  bytes_used_ += bytes.size();
  while (bytes_used_ > bytes_max_ && logs_.size() > 1) remove_oldest();

  const int flags = O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
  const Descriptor file(openat(folder, name.c_str(), flags, S_IRUSR));
  std::ignore = fchown(file.number(), writer.user, 0);
  std::ignore = write(file.number(), bytes.data(), bytes.size());
}

void LateOutput::remove_oldest() {
  const Log& log = logs_.back();
  unlinkat(folder_.number(), log.name.c_str(), 0);
  unlinkat(folder_.number(), (log.name + rotated_log_suffix).c_str(), 0);
  bytes_used_ -= log_overhead_bytes + log.bytes + log.older_bytes;
  logs_.pop_back();
}

}  // namespace airlock::guest
