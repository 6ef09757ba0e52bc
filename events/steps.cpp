#include "events/steps.hpp"

namespace airlock {
namespace {

constexpr std::size_t causes_kept_max = 8;

void drop_step(Steps& steps, std::uint64_t number) {
  auto place = std::ranges::find(steps.kept, number, &Step::number);
  if (place == steps.kept.end()) return;
  const Step gone = std::move(*place);
  place = steps.kept.erase(place);
  const auto provision = steps.provisions.extract(number);
  if (provision && place != steps.kept.end())
    steps.provisions.try_emplace(place->number, provision.mapped());

  for (Step& heir : steps.kept) {
    if (heir.parent != number) continue;
    heir.parent = gone.parent;
    heir.causes.put_after(gone.causes);
    if (heir.record_from == gone.record_until) heir.record_from = gone.record_from;
    // Two counts may have paths in common.
    if (gone.paths_changed != 0)
      heir.paths_changed = heir.paths_changed == 0 ? gone.paths_changed : std::nullopt;
    const std::int64_t handed_down = std::min(gone.bytes.own, heir.bytes.shared);
    heir.bytes = {heir.bytes.own + handed_down, heir.bytes.shared - handed_down};
  }
  if (steps.current == number) {
    steps.current = gone.parent;
    steps.unsaved.put_after(gone.causes);
  }
  if (steps.previous == number) steps.previous.reset();
}

}  // namespace

void StepCauses::add(const StepCause& cause) {
  last.push_back(cause);
  if (last.size() <= causes_kept_max) return;
  last.erase(last.begin());
  ++others;
}

void StepCauses::put_after(StepCauses earlier) {
  if (others > 0) earlier = {.others = earlier.others + earlier.last.size() + others};
  for (const StepCause& cause : last) earlier.add(cause);
  *this = std::move(earlier);
}

const Step* Steps::numbered(std::optional<std::uint64_t> number) const {
  const auto found = std::ranges::lower_bound(kept, number.value_or(0), {}, &Step::number);
  return found != kept.end() && found->number == number ? &*found : nullptr;
}

const Step* Steps::with_image(std::string_view snapshot) const {
  const auto found = std::ranges::find(kept, snapshot, &Step::snapshot);
  return found == kept.end() ? nullptr : &*found;
}

std::size_t Steps::due_through(std::string_view snapshot) const {
  const auto found = std::ranges::find(due, snapshot, &StepDue::snapshot);
  return found == due.end() ? 0 : found - due.begin() + 1;
}

bool Steps::leads_to_current(std::uint64_t number) const {
  const Step* step = numbered(current);
  while (step != nullptr && step->number != number) step = numbered(step->parent);
  return step != nullptr;
}

const Provision& Steps::provision_of(const Step& step) const {
  return std::prev(provisions.upper_bound(step.number))->second;
}

void Steps::take(const Step& step, const Provision& provision) {
  skip(due_through(step.snapshot));
  unsaved = {};
  skipped_because.reset();
  if (kept.empty() || provision_of(kept.back()) != provision) provisions[step.number] = provision;
  kept.push_back(step);
  current = step.number;
  next_number = step.number + 1;
}

void Steps::skip(std::size_t count) {
  for (std::size_t index = 0; index < count; ++index) unsaved.add(due[index].cause);
  due.erase(due.begin(), due.begin() + static_cast<std::ptrdiff_t>(count));
  awaited -= std::min<std::uint64_t>(awaited, count);
}

void Steps::pin(const StepPinned& pinned) {
  for (Step& step : kept) {
    if (step.number == pinned.step) step.pinned = pinned.pinned;
  }
}

void Steps::drop(const StepsDropped& dropped) {
  for (const std::uint64_t number : dropped.steps) drop_step(*this, number);
  for (Step& step : kept) {
    const auto measured = dropped.heirs.find(step.number);
    if (measured == dropped.heirs.end()) continue;
    const std::int64_t whole = step.bytes.own + step.bytes.shared;
    step.bytes = {measured->second, std::max<std::int64_t>(whole - measured->second, 0)};
  }
}

void Steps::go_back_to(std::string_view snapshot) {
  const Step* step = with_image(snapshot);
  previous = std::exchange(current, step != nullptr ? std::optional(step->number) : std::nullopt);
  skip(due.size());
  unsaved = {};
}

}  // namespace airlock
