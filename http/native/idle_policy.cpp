#include "http/native/idle_policy.hpp"

#include <fmt/core.h>

#include "service/core.hpp"

namespace airlock::http::native {
namespace {

constexpr std::size_t stages_max = 100;

// Keeps every deadline within the years that RFC 3339 can write.
constexpr std::chrono::days idle_time_max{36500};

Activity activity_named(const std::string& name) {
  return name.starts_with("command") ? Activity::command : Activity::access;
}

IdleAction action_named(const std::string& name) {
  return name == "delete" ? IdleAction::remove : Json(name).get<IdleAction>();
}

Duration read_idle_time(const Field& field) {
  const Duration time = field.duration();
  if (time > idle_time_max) field.refuse("may be at most 36500d");
  return time;
}

void check_condition_sets(const Field& sets) {
  for (const auto& [id, value] : sets.object()) {
    const bool watches_guest = id == "guest_activity";
    if (id != "access_idle" && id != "command_idle" && !watches_guest) {
      sets.refuse("may hold access_idle, command_idle and guest_activity");
    }
    const Field set = sets[id.c_str()];
    std::ignore = set["kind"].choice({watches_guest ? "guest_activity" : "inactivity"});
    if (const Field source = set["activity_source"]) {
      if (watches_guest) set.refuse("may not have activity_source");
      std::ignore = source.choice({name_of(activity_named(id))});
    }
    if (set["max_guest_idle_extension"]) set.refuse("may not have max_guest_idle_extension");
  }
}

std::vector<IdleStage> read_stages(const Field& field, const Field& sets) {
  if (field.array().size() > stages_max) field.refuse("may have at most 100 entries");
  std::vector<IdleStage> stages;
  std::map<std::string, IdleStage> latest;
  for (const Json& value : field.array()) {
    const Field entry = field.part(value);
    const std::string set =
        entry["condition_set"].choice({"access_idle", "command_idle", "guest_activity"});
    if (!sets[set.c_str()]) field.refuse("names " + set + ", which condition_sets does not define");
    const IdleStage stage{
        activity_named(set), read_idle_time(entry["at"]).count(),
        action_named(entry["action"].choice({"none", "pause", "suspend", "stop", "delete"})),
        set == "guest_activity"};
    IdleStage& before = latest[set];
    if (stage.after_ms <= before.after_ms || stage.action < before.action) {
      field.refuse("of one set must come later and later, and never get milder");
    }
    stages.push_back(before = stage);
  }
  return stages;
}

}  // namespace

IdlePolicy read_idle_policy(const Field& field) {
  IdlePolicy policy;
  std::ignore = field.object();
  if (field["condition_sets"]) check_condition_sets(field["condition_sets"]);
  if (field["stages"]) policy.stages = read_stages(field["stages"], field["condition_sets"]);
  if (const Field triggers = field["wake"]["on"]) {
    for (const Json& value : triggers.array()) {
      const Activity trigger = activity_named(triggers.part(value).choice({"access", "command"}));
      if (std::ranges::count(policy.wake_on, trigger) == 0) policy.wake_on.push_back(trigger);
    }
  }
  return policy;
}

Duration read_whole_seconds(const Field& field) {
  const Duration time = read_idle_time(field);
  if (time % std::chrono::seconds(1) != Duration::zero()) field.refuse("must be whole seconds");
  return time;
}

std::optional<std::int64_t> read_lifetime(const Field& field) {
  return field ? std::optional(read_idle_time(field).count()) : std::nullopt;
}

std::optional<IdlePolicy> read_initial_policy(const Field& body) {
  const Field timeout = body["idle_timeout"];
  const Field action = body["idle_action"];
  if (body["auto_lifecycle"]) {
    if (timeout || action)
      (timeout ? timeout : action).refuse("cannot be combined with auto_lifecycle");
    return read_idle_policy(body["auto_lifecycle"]);
  }
  if (action && !timeout) action.refuse("needs idle_timeout");
  if (!timeout) return std::nullopt;
  const IdleAction chosen = action_named(action ? action.choice({"suspend", "delete"}) : "suspend");
  IdlePolicy policy{.stages = {{Activity::access, read_whole_seconds(timeout).count(), chosen}}};
  if (chosen == IdleAction::suspend) policy.wake_on = {Activity::access};
  return policy;
}

std::optional<IdlePolicy> read_policy_change(const Field& field) {
  const bool sets = field["mode"].choice({"set", "inherit_template_default"}) == "set";
  return sets ? std::optional(read_idle_policy(field["policy"])) : std::nullopt;
}

Json meaning_of(const IdlePolicy& policy) {
  Json meaning = policy;
  const bool is_standard = meaning == Json(IdlePolicy::standard());
  for (Json& stage : meaning["stages"]) {
    if (is_standard || !stage["spares_busy"].get<bool>()) stage.erase("spares_busy");
  }
  return meaning;
}

Json describe_idle_policy(const IdlePolicy& policy) {
  Json described{{"wake", {{"on", policy.wake_on}}},
                 {"condition_sets", Json::object()},
                 {"stages", Json::array()}};
  for (const IdleStage& stage : policy.stages) {
    const std::string set = stage.spares_busy ? "guest_activity" : name_of(stage.without) + "_idle";
    described["condition_sets"][set] =
        stage.spares_busy ? Json{{"kind", set}}
                          : Json{{"kind", "inactivity"}, {"activity_source", stage.without}};
    described["stages"].push_back(
        {{"condition_set", set},
         {"at", fmt::format("{}s", static_cast<double>(stage.after_ms) / 1000)},
         {"action", stage.action == IdleAction::remove ? "delete" : name_of(stage.action)}});
  }
  return described;
}

void add_idle_fields(JsonObject& described, const Sandbox& sandbox) {
  described.add("expires_at", idle_deadline(sandbox));
  if (const std::optional<std::int64_t>& lifetime = sandbox.spec.lifetime.hard_ms)
    described.add("lifetime_ends_at", Instant(sandbox.created_at + Duration(*lifetime)));
  if (const IdleStage* stage = sandbox.spec.policy.plain_timeout()) {
    described.add("idle_timeout", std::to_string((stage->after_ms + 999) / 1000) + 's')
        .add("idle_action", stage->action == IdleAction::suspend ? "suspend" : "delete");
  } else {
    described.add("idle_timeout", nullptr).add("idle_action", nullptr);
  }
}

}  // namespace airlock::http::native
