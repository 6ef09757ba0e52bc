#include "tests/support/catch.hpp"

#include "actors/rules/shared_rules.hpp"
#include "tests/support/helpers.hpp"

namespace airlock::testing {
namespace {

constexpr const char* secret_word = "opensesame";

void edit_template_at_random(TemplateRecord& record, Dice& dice, int step) {
  const std::string id = std::to_string(step);
  const std::string tag = dice.one_in(2) ? "latest" : "stable";
  if (!record.exists())
    record = {.tenant = "red", .name = "app", .created_at = Instant(Duration(step))};
  switch (dice.below(9)) {
    case 0:
      record.releases.push_back(
          {id, "sha256:" + id, {.layers = {{id, 1}}, .config = {.env = {{"KEY", secret_word}}}}});
      break;
    case 1:
      if (!record.releases.empty()) record.tags[tag] = record.releases.back().id;
      break;
    case 2: record.tags.erase(tag); break;
    case 3:
      std::erase_if(record.releases, [&](const auto& one) { return record.tags_of(one).empty(); });
      break;
    case 4: record.builds.push_back({id}); break;
    case 5:
      if (!record.builds.empty()) record.builds.back().fail(secret_word);
      break;
    case 6:
      if (!record.builds.empty()) record.builds.erase(record.builds.begin());
      break;
    case 7: record.description = secret_word + id; break;
    default:
      if (dice.one_in(4)) record = record.deleted();
  }
}

Json as_the_log_has_it(TemplateRecord record) {
  if (!record.exists()) return nullptr;
  record.changed_at.reset();
  record.description = description_id(record);
  for (ReleaseRecord& release : record.releases) release.image.config = {};
  for (BuildRecord& build : record.builds) {
    if (build.error) build.error = "";
  }
  return record;
}

TEST_CASE("a template's events lead to its state, after any number of edits, and hold no secret") {
  const auto seed = GENERATE(range(1, 40));
  CAPTURE(seed);
  Dice dice(seed);
  TemplateRecord wanted;
  TemplateRecord folded;
  for (int step = 1; step < 200; ++step) {
    edit_template_at_random(wanted, dice, step);
    if (dice.one_in(2)) continue;
    for (const auto& change : changes_between(folded, wanted, {})) {
      for (const TemplateRecord::Fact& fact : change.facts) {
        Event event;
        encode_fact(fact, event);
        REQUIRE(to_text(event.data).find(secret_word) == std::string::npos);
        REQUIRE(decide(folded, fact, {}).value().facts.size() == 1);
        fold(folded, event);
        for (const auto& [tag, release] : folded.tags) {
          REQUIRE(std::ranges::count(folded.releases, release, &ReleaseRecord::id) == 1);
        }
      }
    }
    REQUIRE(as_the_log_has_it(folded) == as_the_log_has_it(wanted));
    REQUIRE(changes_between(folded, wanted, {}).empty());
  }
}

TEST_CASE("a change to a template whose beginning is unknown is dropped") {
  CHECK(decide(TemplateRecord{}, TagMoved{"app", "latest", "rel"}, {}).value().facts.empty());
}

TEST_CASE("a pool's new setting is in the stream of the one that it replaces") {
  const PoolSetting small{.policy = PoolPolicy{"red", "app", 1, 128, {0, 1}}};
  PoolSetting other = small;
  other.policy->limits.ready_max = 9;
  CHECK(stream_of(other) == stream_of(small));
  CHECK(changes_between(small, other, {}).size() == 1);
  CHECK(changes_between(small, small, {}).empty());
  other.policy->memory_mib = 256;
  CHECK(stream_of(other) != stream_of(small));
}

}  // namespace
}  // namespace airlock::testing
