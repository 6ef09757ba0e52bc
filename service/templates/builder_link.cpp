#include "service/templates/builder_link.hpp"

#include "base/untrusted_json.hpp"
#include "service/internals.hpp"
#include "service/templates/layer_drive.hpp"
#include "service/templates/pipe_reader.hpp"

namespace airlock {
namespace {

constexpr std::chrono::hours build_time_max{12};
constexpr std::chrono::hours pull_time_max{1};
constexpr std::size_t builder_line_bytes_max = 2 * 1024 * 1024;
constexpr std::size_t builder_values_max = 100'000;
constexpr std::size_t builder_error_bytes_max = 4096;
constexpr std::size_t cache_entries_max = 2048;
constexpr std::size_t work_layers_max = 256;

Failure builder_is_confused() {
  return {Errc::operation_failed, "the builder's answer is malformed"};
}

}  // namespace

std::size_t BuilderLink::add_slot(Path file) {
  if (slots_->size() == drive_slots)
    throw Failure(Errc::invalid_request, "the build has too many layers");
  slots_->push_back(std::move(file));
  return slots_->size() - 1;
}

Task<Json> BuilderLink::lend_file(Path file) {
  const std::uint64_t bytes =
      co_await build_.context.services.on_pool([&] { return file_size(file); });
  co_return Json{{"slot", add_slot(std::move(file))}, {"bytes", bytes}, {"digest", ""}};
}

Json BuilderLink::lend(const LayerStack& layers) {
  Json lent = Json::array();
  for (const Layer& layer : layers) {
    auto known =
        std::ranges::find_if(layers_, [&](const auto& one) { return one.second == layer; });
    if (known == layers_.end()) {
      known = layers_.emplace(add_slot(build_.catalog.layers().file_of(layer)), layer).first;
    }
    lent.push_back({{"slot", known->first}, {"bytes", layer.bytes}, {"digest", layer.digest}});
  }
  return lent;
}

CachedWork BuilderLink::work_in(const Json& message) const {
  CachedWork work{.value = message.at("value")};
  for (const Json& file : message.at("layers")) {
    const auto found = layers_.find(file.at("slot").get<std::size_t>());
    if (found == layers_.end() || work.layers.size() == work_layers_max)
      throw builder_is_confused();
    work.layers.push_back(found->second);
  }
  return work;
}

Task<CachedWork> BuilderLink::perform(std::string task, Json request, BaseFinder find_base) {
  const std::unique_ptr<GuestPipe> pipe =
      co_await sandbox_.open_tool({{"tool", "run_builder"}, {"task", task}});
  co_await pipe->write(to_text(request) + '\n');
  PipeReader reader(*pipe);
  const std::chrono::hours time_max = task == "pull" ? pull_time_max : build_time_max;
  co_return co_await build_.context.services.runtime.clock.within(
      time_max, converse({std::move(task), std::move(find_base), *pipe, reader}),
      {Errc::operation_failed, "it took more than " + std::to_string(time_max.count()) + " h"});
}

Task<CachedWork> BuilderLink::converse(Dialogue dialogue) try {
  for (;;) {
    const std::string line = co_await dialogue.reader.line(builder_line_bytes_max);
    if (line.empty()) break;
    const Json message = parse_untrusted_json(line, builder_values_max);
    if (message.at("what") == "end") co_return work_in(message);
    if (message.at("what") == "fail") {
      throw Failure(Errc::operation_failed,
                    message.at("text").get<std::string>().substr(0, builder_error_bytes_max));
    }
    if (const std::optional<Json> answer = co_await serve(dialogue, message)) {
      co_await dialogue.pipe.write(to_text(*answer) + '\n');
    }
  }
  co_await dialogue.pipe.result();
  throw builder_is_confused();
} catch (const Json::exception&) {
  throw builder_is_confused();
}

Task<std::optional<Json>> BuilderLink::serve(Dialogue& dialogue, const Json& message) {
  const std::string what = message.at("what");
  // By task, so that a Dockerfile's step cannot plant what a pull would find.
  const Json work{"builder", dialogue.task, message.value("key", Json())};
  if (what == "recall") {
    std::optional<CachedWork> known = co_await build_.recall(work);
    co_return std::optional<Json>(std::in_place, known ? describe(*known) : Json());
  }
  if (what == "store") co_return co_await take_layer(dialogue.reader, message.at("bytes"));
  if (what == "base" && dialogue.find_base)
    co_return co_await supply_base(dialogue.find_base, message);

  if (what == "say") {
    co_await build_.log.add_output(message.at("text").get<std::string>() + '\n');
  } else if (what == "remember" && ++entries_written_ <= cache_entries_max) {
    co_await build_.remember(work, work_in(message));
  } else if (what == "fetch" && message.at("slot") < slots_->size()) {
    co_await send_whole_file(build_.context.services.runtime, slots_->at(message.at("slot")),
                             dialogue.pipe);
  } else if (what == "drive") {
    co_await start_drive();
  } else {
    throw builder_is_confused();
  }
  co_return std::nullopt;
}

// The builder gets the error, so that it can say where the name stands, and save its cache.
Task<Json> BuilderLink::supply_base(const BaseFinder& find_base, const Json& message) {
  Json answer;
  const auto find = [&]() -> Task<void> {
    answer = describe(co_await find_base(message.at("name"), message.at("may_be_template")));
  };
  if (const std::optional<Error> error = co_await error_from(find()))
    answer = {{"error", error->message}};
  co_return answer;
}

Task<Json> BuilderLink::take_layer(PipeReader& reader, std::uint64_t bytes) {
  const Path file = build_.scratch() / "layer";
  const auto next_part = [&]() -> Task<std::string> {
    std::string part = co_await reader.up_to(bytes);
    if (part.empty() && bytes > 0) throw builder_is_confused();
    bytes -= part.size();
    co_return part;
  };
  const std::string digest =
      co_await receive_file(build_.context.services.runtime, next_part, file);
  co_return lend({co_await build_.catalog.layers().store(build_.lease, file, digest)}).at(0);
}

// It ends with the sandbox's link.
Task<void> BuilderLink::start_drive() {
  if (std::exchange(has_drive_, true)) co_return;
  const Runtime& runtime = build_.context.services.runtime;
  std::unique_ptr<GuestPipe> pipe =
      co_await sandbox_.open_tool({{"tool", "run_builder"}, {"task", "drive"}});
  spawn(runtime.io, discard(error_from(serve_layer_drive(runtime, std::move(pipe), slots_))));
}

}  // namespace airlock
