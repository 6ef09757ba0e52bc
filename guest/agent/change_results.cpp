#include "guest/agent/change_results.hpp"

#include <algorithm>

namespace airlock::guest {
namespace {

constexpr std::size_t change_results_max = 4096;
constexpr std::chrono::hours change_result_life{24};

}  // namespace

void ChangeResults::remember(const std::string& once, const nlohmann::json& result) {
  entries_.push_back({once, result, std::chrono::system_clock::now()});
  if (entries_.size() > change_results_max) entries_.pop_front();
}

void ChangeResults::forget(const std::string& once) {
  entries_.remove_if([&](const Entry& entry) { return entry.once == once; });
}

const nlohmann::json* ChangeResults::find(const std::string& once) {
  const auto oldest = std::chrono::system_clock::now() - change_result_life;
  entries_.remove_if([&](const Entry& entry) { return entry.made_at <= oldest; });
  const auto found = std::ranges::find(entries_, once, &Entry::once);
  return found == entries_.end() ? nullptr : &found->result;
}

}  // namespace airlock::guest
