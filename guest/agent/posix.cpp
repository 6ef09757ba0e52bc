#include "guest/agent/posix.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <system_error>

namespace airlock::guest {

void Descriptor::close() {
  if (is_open()) ::close(std::exchange(number_, -1));
}

void throw_errno(std::string_view action, std::string_view subject) {
  const int error = errno;
  std::string message = std::string("cannot ").append(action);
  if (!subject.empty()) message.append(" ").append(subject);
  throw std::system_error(error, std::generic_category(), message);
}

Descriptor open_file(const std::string& path, int flags) {
  return Descriptor(
      check(open(path.c_str(), flags | O_CLOEXEC | O_NONBLOCK | O_NOCTTY, 0644), "open", path));
}

Pipe open_pipe() {
  std::array<int, 2> ends{};
  check(pipe2(ends.data(), O_CLOEXEC), "make a pipe");
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

std::string read_whole(const Descriptor& file) {
  constexpr std::size_t bytes_max = 16 * 1024 * 1024;
  std::string content;
  std::array<char, 4096> block;
  while (content.size() <= bytes_max) {
    const auto offset = static_cast<off_t>(content.size());
    const ssize_t count = check(pread(file.number(), block.data(), block.size(), offset), "read");
    if (count == 0) return content;
    content.append(block.data(), count);
  }
  throw std::system_error(EFBIG, std::generic_category(), "cannot read");
}

std::string read_file(const std::string& path) { return read_whole(open_file(path, O_RDONLY)); }

void write_setting(const std::string& path, std::string_view value) {
  check(write(open_file(path, O_WRONLY).number(), value.data(), value.size()), "write", path);
}

void overwrite(const Descriptor& file, std::string_view content) {
  const auto size = static_cast<off_t>(content.size());
  for (off_t done = 0; done < size;) {
    done += check(pwrite(file.number(), content.data() + done, size - done, done), "write");
  }
  if (lseek(file.number(), 0, SEEK_END) > size) check(ftruncate(file.number(), size), "truncate");
}

std::size_t number_after(std::string_view key, const std::string& text) {
  const std::size_t found = text.find(key);
  if (found == std::string::npos) return 0;
  return std::strtoull(text.c_str() + found + key.size(), nullptr, 10);
}

void report(std::string_view message) {
  std::fprintf(stderr, "airlock-guest: %.*s\n", static_cast<int>(message.size()), message.data());
}

}  // namespace airlock::guest
