#include "cli/client/replayable_input.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.hpp"

namespace airlock::cli {
namespace {

constexpr off_t kept_input_bytes_max = 256L * 1024 * 1024;
constexpr std::size_t replay_block_bytes = 256 * 1024;

Descriptor open_unnamed_file() {
  std::error_code ignored;
  const Path folder = std::filesystem::temp_directory_path(ignored);
  return Descriptor(open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR));
}

}  // namespace

ReplayableInput::ReplayableInput()
    : start_(lseek(STDIN_FILENO, 0, SEEK_CUR)),
      copy_(start_ < 0 ? open_unnamed_file() : Descriptor()) {}

void ReplayableInput::send_to(const files::ByteSink& sink) {
  if (start_ < 0 && !copy_ && length_ > 0) {
    throw Failure(Errc::operation_failed,
                  "the transfer was cut, and the input was too much to keep; copy it again");
  }
  std::string block(replay_block_bytes, 0);
  for (off_t offset = 0; offset < length_;) {
    const ssize_t count = pread(start_ < 0 ? copy_.get() : STDIN_FILENO, block.data(),
                                std::min<std::size_t>(block.size(), length_ - offset),
                                std::max<off_t>(start_, 0) + offset);
    if (count <= 0) throw Failure(Errc::operation_failed, "cannot read the input again");
    sink({block.data(), static_cast<std::size_t>(count)});
    offset += count;
  }
  while (const ssize_t count = read(STDIN_FILENO, block.data(), block.size())) {
    if (count < 0) throw_system_failure("read the input");
    const std::string_view bytes(block.data(), count);
    keep(bytes);
    sink(bytes);
  }
}

// An upload that is never cut needs no copy, so it goes on without one.
void ReplayableInput::keep(std::string_view bytes) {
  const auto count = static_cast<ssize_t>(bytes.size());
  length_ += count;
  if (!copy_) return;
  if (length_ > kept_input_bytes_max || write(copy_.get(), bytes.data(), bytes.size()) != count) {
    copy_ = Descriptor();
  }
}

}  // namespace airlock::cli
