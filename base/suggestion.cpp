#include "base/suggestion.hpp"

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>

namespace airlock {
namespace {

constexpr std::size_t letters_per_typo = 3;
constexpr std::size_t typos_max = 3;

/// The optimal string alignment distance: adding, dropping or replacing a letter counts as one
/// edit, and so does swapping two neighbours.
std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector edits(from.size() + 1, std::vector<std::size_t>(to.size() + 1));
  for (std::size_t column = 0; column <= to.size(); ++column) edits[0][column] = column;
  for (std::size_t row = 1; row <= from.size(); ++row) {
    edits[row][0] = row;
    for (std::size_t column = 1; column <= to.size(); ++column) {
      const std::size_t replaced = from[row - 1] == to[column - 1] ? 0 : 1;
      std::size_t& best = edits[row][column];
      best = std::min({edits[row - 1][column] + 1, edits[row][column - 1] + 1,
                       edits[row - 1][column - 1] + replaced});
      const bool is_swap = row > 1 && column > 1 && from[row - 1] == to[column - 2] &&
                           from[row - 2] == to[column - 1];
      if (is_swap) best = std::min(best, edits[row - 2][column - 2] + 1);
    }
  }
  return edits.back().back();
}

}  // namespace

std::optional<std::string> closest_name(std::string_view typed,
                                        const std::vector<std::string>& names) {
  const std::string wanted = boost::to_lower_copy(std::string(typed));
  std::size_t limit = std::clamp<std::size_t>(typed.size() / letters_per_typo, 1, typos_max) + 1;
  std::optional<std::string> closest;
  for (const std::string& name : names) {
    // The length check also bounds the work that a very long input can cause.
    if (name == typed || typed.size() >= name.size() + limit) continue;
    const std::size_t distance = edit_distance(wanted, boost::to_lower_copy(name));
    if (distance >= limit) continue;
    limit = distance;
    closest = name;
  }
  return closest;
}

}  // namespace airlock
