// Compares two disks, each in a viewer. The stamps of the overlay's upper layer say where to look,
// so that no more than what differs is read.

#include <deque>
#include <set>

#include "actors/rules/step_rules.hpp"
#include "base/crypto.hpp"
#include "events/sandbox_status.hpp"
#include "guest/protocol/steps.hpp"
#include "service/files/file_tool_call.hpp"
#include "service/files/hunks.hpp"
#include "service/files/viewers.hpp"
#include "service/internals.hpp"

namespace airlock {

struct UpperStamp {
  std::string path;
  std::string stamp;
};
BOOST_DESCRIBE_STRUCT(UpperStamp, (), (path, stamp))

namespace {

constexpr std::chrono::minutes diff_timeout{5};
constexpr std::size_t listing_bytes_max = 64 * 1024 * 1024;
constexpr std::size_t differences_max = 100'000;
constexpr std::uint64_t compared_text_bytes_max = 1024 * 1024;
constexpr std::uint64_t all_compared_text_bytes_max = 32 * 1024 * 1024;

Failure diff_too_wide(const std::string& why) {
  return {Errc::failed_precondition, why + "; name a path to compare less"};
}

Failure no_diff_in_old_guest() {
  return {Errc::failed_precondition, "a sandbox that Airlock 0.1.0 created has no diff"};
}

/// One of the two disks.
class DiskSide {
 public:
  DiskSide(const Services& services, std::optional<FileVersion> FileDifference::* its_version)
      : version(its_version), services_(services) {}

  template <class Record>
  Task<std::map<std::string, Record>> list(Json request, std::string input = {}) const {
    std::string lines;
    co_await call(std::move(request), std::move(input), [&](std::string_view part) {
      lines += part;
      if (lines.size() > listing_bytes_max) throw diff_too_wide("there are too many files");
    });
    co_return co_await services_.on_pool([&] {
      std::map<std::string, Record> records;
      for (std::string_view left = lines; !left.empty();) {
        auto record = record_from<Record>(take_json_line(left));
        records[record.path] = record;
      }
      return records;
    });
  }

  /// Hands over the content of each file that this side has, in parts, with the file's index.
  Task<void> read(const std::vector<FileDifference*>& files,
                  std::function<void(std::size_t, std::string_view)> take) const {
    std::string paths;
    std::deque<std::pair<std::size_t, std::uint64_t>> expected;  // Indexes, and the bytes to come.
    for (std::size_t index = 0; index < files.size(); ++index) {
      const std::optional<FileVersion>& file = files[index]->*version;
      if (!file || file->size_bytes == 0) continue;
      paths += to_text(file->path) + '\n';
      expected.emplace_back(index, file->size_bytes);
    }
    if (expected.empty()) co_return;
    co_await call({{"tool", "send_contents"}}, std::move(paths), [&](std::string_view part) {
      while (!part.empty()) {
        if (expected.empty()) throw malformed_answer();
        auto& [index, left] = expected.front();
        const std::string_view own = part.substr(0, left);
        take(index, own);
        part.remove_prefix(own.size());
        left -= own.size();
        if (left == 0) expected.pop_front();
      }
    });
    if (!expected.empty()) throw malformed_answer();
  }

  std::optional<FileVersion> FileDifference::* version;
  std::shared_ptr<Viewer> viewer;

 private:
  Task<void> call(Json request, std::string input,
                  std::function<void(std::string_view)> take) const {
    if (!viewer->guest->knows_steps()) throw no_diff_in_old_guest();
    const std::unique_ptr<GuestPipe> pipe =
        viewer->guest->open_pipe(protocol::tool_op, std::move(request));
    co_await pipe->write(std::move(input));
    co_await pipe->finish();
    for (std::string part; !(part = co_await pipe->read()).empty();) take(part);
    co_await pipe->result();
  }

  const Services& services_;
};

using DiskSides = std::array<DiskSide, 2>;

Task<void> on_both_sides(std::function<Task<void>(std::size_t)> work) {
  co_await both(work(0), work(1));
}

/// The paths at or below which files may differ, as lines of JSON. None is below another.
std::string suspect_paths(const std::array<std::map<std::string, UpperStamp>, 2>& stamps,
                          const std::string& top) {
  std::set<std::string> suspects;
  for (const std::size_t side : {0, 1}) {
    for (const auto& [path, own] : stamps[side]) {
      const auto other = stamps[1 - side].find(path);
      if (other != stamps[1 - side].end() && other->second.stamp == own.stamp) continue;
      suspects.insert(path.size() < top.size() ? top : path);
    }
  }
  std::string lines;
  for (const std::string& path : suspects) {
    std::size_t end = path.find('/', 1);
    while (end != std::string::npos && !suspects.contains(path.substr(0, end)))
      end = path.find('/', end + 1);
    if (end == std::string::npos) lines += to_text(path) + '\n';
  }
  return lines;
}

Task<std::vector<FileDifference>> suspect_files(const Services& services, const DiskSides& sides,
                                                std::string top) {
  std::array<std::map<std::string, UpperStamp>, 2> stamps;
  co_await on_both_sides([&](std::size_t side) -> Task<void> {
    stamps[side] = co_await sides[side].list<UpperStamp>({{"tool", "list_stamps"}, {"path", top}});
  });
  const std::string paths = co_await services.on_pool([&] { return suspect_paths(stamps, top); });
  std::map<std::string, FileDifference> by_path;
  co_await on_both_sides([&](std::size_t side) -> Task<void> {
    const auto files = co_await sides[side].list<FileVersion>({{"tool", "list_versions"}}, paths);
    if (files.size() > differences_max) throw diff_too_wide("over 100,000 files have been touched");
    for (const auto& [path, file] : files) by_path[path].*sides[side].version = file;
  });
  std::vector<FileDifference> files;
  files.reserve(by_path.size());
  for (auto& [path, file] : by_path) files.push_back(std::move(file));
  co_return files;
}

/// Drops the files that were only touched, or written again as they were.
Task<void> drop_unchanged(const DiskSides& sides, std::vector<FileDifference>& files) {
  std::vector<FileDifference*> alike;
  for (FileDifference& file : files) {
    if (file.before == file.after) alike.push_back(&file);
  }
  std::array digests{std::vector<Sha256>(alike.size()), std::vector<Sha256>(alike.size())};
  co_await on_both_sides([&](std::size_t side) {
    return sides[side].read(alike, [&, side](std::size_t index, std::string_view part) {
      digests[side][index].update(part);
    });
  });
  for (std::size_t index = 0; index < alike.size(); ++index) {
    if (digests[0][index].digest() == digests[1][index].digest()) *alike[index] = {};
  }
  std::erase_if(files, [](const FileDifference& file) { return !file.before && !file.after; });
}

Task<void> add_hunks(const Services& services, const DiskSides& sides,
                     std::vector<FileDifference>& files) {
  std::vector<FileDifference*> small;
  std::uint64_t bytes_left = all_compared_text_bytes_max;
  for (FileDifference& file : files) {
    const std::uint64_t before = file.before ? file.before->size_bytes : 0;
    const std::uint64_t after = file.after ? file.after->size_bytes : 0;
    if (std::max(before, after) > compared_text_bytes_max || before + after > bytes_left) {
      file.omitted = NoHunks::too_large;
      continue;
    }
    bytes_left -= before + after;
    small.push_back(&file);
  }
  std::array texts{std::vector<std::string>(small.size()), std::vector<std::string>(small.size())};
  co_await on_both_sides([&](std::size_t side) {
    return sides[side].read(
        small, [&, side](std::size_t index, std::string_view part) { texts[side][index] += part; });
  });
  co_await blocking(services.runtime.bulk, [&] {
    for (std::size_t index = 0; index < small.size(); ++index) {
      const bool is_same = texts[0][index] == texts[1][index];
      small[index]->hunks = is_same ? "" : hunks_between(texts[0][index], texts[1][index]);
      if (!small[index]->hunks) small[index]->omitted = NoHunks::binary;
    }
  });
}

/// Takes a step, unless the guest has done nothing since the current one.
Task<Sandbox> with_present_as_step(const RequestContext& context, Caller caller, std::string id) {
  const GuestAccess access = co_await context.services.runtime.clock.within(
      SandboxRequests::guest_timeout, context.runners.guest_of(id), guest_not_ready());
  if (!access.guest) throw Failure(Errc::not_ready, "the sandbox has stopped running; try again");
  if (!access.guest->knows_steps()) throw no_diff_in_old_guest();
  const auto mark = (co_await access.guest->call(protocol::MarkStep{})).get<protocol::StepMark>();
  Sandbox sandbox = co_await context.sandboxes.with_steps_taken(caller, id);
  const Step* current = sandbox.steps.numbered(sandbox.steps.current);
  if (current != nullptr && mark.is_still_at(current->snapshot)) co_return sandbox;

  const std::uint64_t next = sandbox.steps.next_number;
  co_await context.services.entities.submit(id, StepCause{StepTrigger::diff}, caller.cause);
  sandbox = co_await context.sandboxes.with_steps_taken(caller, id);
  if (sandbox.steps.current >= next) co_return sandbox;
  const std::optional<Reason>& why = sandbox.steps.skipped_because;
  throw Failure(Errc::failed_precondition,
                "the present could not be kept as a step" + (why ? ", as " + why->message : "") +
                    "; name a step to compare with, or pause the sandbox");
}

}  // namespace

Task<std::vector<FileDifference>> FileRequests::diff(Caller caller, std::string sandbox,
                                                     DiffQuery query) const {
  const Services& services = context_.services;
  co_await context_.sandboxes.get(caller, sandbox);
  Sandbox state = co_await context_.sandboxes.with_steps_taken(caller, sandbox);
  for (const std::optional<std::uint64_t> step : {std::optional(query.from), query.to}) {
    if (step && state.steps.numbered(step) == nullptr) throw Failure(no_such_step(state, *step));
  }
  if (!query.to && is_running(state)) {
    state = co_await with_present_as_step(context_, caller, sandbox);
    query.to = state.steps.current;
  }

  DiskSides sides{DiskSide(services, &FileDifference::before),
                  DiskSide(services, &FileDifference::after)};
  co_await on_both_sides([&](std::size_t side) -> Task<void> {
    sides[side].viewer = co_await context_.viewers.open(state, side == 0 ? query.from : query.to);
  });
  std::vector<FileDifference> files;
  const auto compare = [&]() -> Task<void> {
    files = co_await suspect_files(services, sides, query.path);
    co_await drop_unchanged(sides, files);
    if (!query.names_only) co_await add_hunks(services, sides, files);
  };
  co_await services.runtime.clock.within(diff_timeout, compare(),
                                         diff_too_wide("it took over 5 minutes").error());

  FilesAccessed access{
      .verb = "diff", .paths = {query.path}, .user = "root", .steps = {query.from}};
  if (query.to) access.steps.push_back(*query.to);
  co_await services.entities.submit(sandbox, std::move(access), caller.cause);
  co_return files;
}

}  // namespace airlock
