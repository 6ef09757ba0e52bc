#include "service/files/hunks.hpp"

#include <git2/diff.h>
#include <git2/global.h>

#include "base/error.hpp"
#include "replay-tools/text.hpp"

namespace airlock {
namespace {

// The header is made anew, since libgit2's ends with a line of the file that it may cut anywhere.
int add_hunk_header(const git_diff_delta* /*file*/, const git_diff_hunk* hunk, void* text) {
  const std::string_view header(hunk->header, hunk->header_len);
  static_cast<std::string*>(text)->append(header.substr(0, header.find(" @@"))).append(" @@\n");
  return 0;
}

int add_hunk_line(const git_diff_delta* /*file*/, const git_diff_hunk* /*hunk*/,
                  const git_diff_line* line, void* text) {
  std::string& hunks = *static_cast<std::string*>(text);
  // Other lines say that a file has no final line break, and have no mark.
  if (std::string_view(" +-").find(line->origin) != std::string_view::npos) hunks += line->origin;
  hunks.append(line->content, line->content_len);
  return 0;
}

}  // namespace

std::optional<std::string> hunks_between(std::string_view before, std::string_view after) {
  for (const std::string_view text : {before, after}) {
    if (text.find('\0') != std::string_view::npos || !replay::is_utf8(text)) return std::nullopt;
  }
  static const int is_ready = git_libgit2_init();
  git_diff_options options = GIT_DIFF_OPTIONS_INIT;
  options.flags = GIT_DIFF_FORCE_TEXT | GIT_DIFF_INDENT_HEURISTIC;
  std::string hunks;
  if (is_ready < 0 ||
      git_diff_buffers(before.data(), before.size(), nullptr, after.data(), after.size(), nullptr,
                       &options, nullptr, nullptr, add_hunk_header, add_hunk_line, &hunks) < 0) {
    throw Failure(Errc::internal, "libgit2 could not compare two files");
  }
  return hunks;
}

}  // namespace airlock
