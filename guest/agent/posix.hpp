#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

/// System calls with owned descriptors, and failures as std::system_error.
namespace airlock::guest {

class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() { close(); }

  int number() const { return number_; }
  bool is_open() const { return number_ >= 0; }
  void close();

 private:
  int number_ = -1;
};

struct Pipe {
  Descriptor reader;
  Descriptor writer;
};

[[noreturn]] void throw_errno(std::string_view action, std::string_view subject);

/// Passes a call's result on, or throws "cannot ACTION SUBJECT" with the reason in errno.
template <class Number>
Number check(Number result, std::string_view action, std::string_view subject = {}) {
  if (result < 0) throw_errno(action, subject);
  return result;
}

/// Never blocks on a FIFO. Like every descriptor of the agent, the result is closed on exec.
Descriptor open_file(const std::string& path, int flags);
Pipe open_pipe();

/// Reads from the start, whatever the descriptor's position. Refuses files of more than 16 MiB.
std::string read_whole(const Descriptor& file);
std::string read_file(const std::string& path);

/// Writes to a control file of /proc or /sys.
void write_setting(const std::string& path, std::string_view value);

/// Replaces the content in place, which needs no new block and so works on a full disk.
void overwrite(const Descriptor& file, std::string_view content);

/// The number that follows `key` in text such as /proc/meminfo, or 0.
std::size_t number_after(std::string_view key, const std::string& text);

/// Prints a line on the console.
void report(std::string_view message);

}  // namespace airlock::guest
