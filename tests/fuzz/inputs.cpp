// Turns a fuzzer's bytes into what the parsers read.

#include <fmt/core.h>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <numeric>

#include "tests/fuzz/fuzzer.hpp"

namespace airlock::fuzzing {
namespace {

constexpr std::size_t tar_block_bytes = 512;

Task<std::string> ready(std::string bytes) { co_return bytes; }

// The offsets are those of POSIX's ustar header.
std::string tar_header(char type, const std::string& name, const std::string& link,
                       const std::string& size) {
  std::string header(tar_block_bytes, 0);
  name.copy(&header[0], 100);
  header.replace(100, 7, "0004755");
  size.copy(&header[124], 12);
  header.replace(148, 8, 8, ' ');
  header[156] = type;
  link.copy(&header[157], 100);
  header.replace(257, 5, "ustar").replace(263, 2, "00");
  const unsigned sum = std::accumulate(header.begin(), header.end(), 0U,
                                       [](unsigned all, unsigned char one) { return all + one; });
  return header.replace(148, 7, fmt::format("{:06o}", sum) + '\0');
}

}  // namespace

std::string take_piece(std::string_view& input, char mark) {
  std::string piece(input.substr(0, input.find(mark)));
  input.remove_prefix(std::min(piece.size() + 1, input.size()));
  return piece;
}

std::string join_pieces(const std::vector<std::string>& pieces) {
  std::string joined;
  for (const std::string& piece : pieces) joined.append(piece) += piece_mark;
  return joined;
}

std::string without_marks(std::string input) {
  std::erase(input, piece_mark);
  return input;
}

std::function<Task<std::string>()> read_in_pieces(std::string input) {
  return [input = std::move(input), offset = std::size_t{0}]() mutable {
    offset = std::min(input.find_first_not_of(piece_mark, offset), input.size());
    std::string_view rest = std::string_view(input).substr(offset);
    std::string piece = take_piece(rest);
    offset += piece.size();
    return ready(std::move(piece));
  };
}

std::string tar_from(std::string_view pieces) {
  std::string tar;
  while (!pieces.empty()) {
    const char type = take_piece(pieces)[0];
    const std::string name = take_piece(pieces);
    const std::string link = take_piece(pieces);
    const std::string size = take_piece(pieces);
    const std::string content = take_piece(pieces);
    tar += tar_header(type, name, link, size.empty() ? fmt::format("{:o}", content.size()) : size);
    tar.append(content).append(-content.size() % tar_block_bytes, 0);
  }
  return tar.append(2 * tar_block_bytes, 0);
}

std::string tar_entry(const char* type, const std::string& name, const std::string& content,
                      const std::string& link) {
  return join_pieces({type, name, link, "", content});
}

void put_file(const Path& path, std::string_view content) {
  create_directories(path.parent_path());
  File(path, O_WRONLY | O_CREAT | O_TRUNC).write_at(0, content);
}

void refusing_exceptions(const std::function<void()>& work) {
  attempt([&] { return work(), Done{}; }).value();
}

void run_task(Task<void> task) {
  asio::io_context loop;
  std::exception_ptr thrown;
  asio::co_spawn(loop, std::move(task),
                 [&](std::exception_ptr error) { thrown = std::move(error); });
  loop.run();
  if (thrown) std::rethrow_exception(thrown);
}

}  // namespace airlock::fuzzing
