#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/async.hpp"
#include "base/files.hpp"

/// What the fuzz targets share. An input's first byte chooses one of the target's parsers.
namespace airlock::fuzzing {

struct Parser {
  const char* name;
  /// May refuse its input only with a Failure. The root folder is an empty one of its own.
  void (*read)(const std::string& input);
  /// Where the search starts. scripts/sanitize fails if one has gone stale, and is refused.
  std::vector<std::string> samples;
};

/// Each target defines it.
std::vector<Parser> parsers();

/// Divides an input that stands for several things, or that arrives in several reads.
inline constexpr char piece_mark = '\x1d';

/// Takes what comes before the first `mark` off the front of `input`.
std::string take_piece(std::string_view& input, char mark = piece_mark);
std::string join_pieces(const std::vector<std::string>& pieces);
std::string without_marks(std::string input);

/// Reads `input` in its pieces, and then nothing.
std::function<Task<std::string>()> read_in_pieces(std::string input);

/// Each is a type flag, a name, a link's target, a size in octal if it is not the content's, and
/// the content. It stands for a tar archive, whose checksums no search would get past.
std::string tar_from(std::string_view pieces);
/// The pieces of one entry.
std::string tar_entry(const char* type, const std::string& name, const std::string& content = "",
                      const std::string& link = "");

/// With the folders above it.
void put_file(const Path& path, std::string_view content);

/// For code whose callers take any exception as a refusal.
void refusing_exceptions(const std::function<void()>& work);

/// Runs `task` and all that it starts, and throws what it throws.
void run_task(Task<void> task);

}  // namespace airlock::fuzzing
