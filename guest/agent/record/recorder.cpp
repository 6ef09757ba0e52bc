#include "guest/agent/record/recorder.hpp"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "guest/agent/account.hpp"
#include "guest/agent/record/traced_entry.hpp"
#include "guest/files/draft_name.hpp"

namespace airlock::embedded {
std::string_view record_bpf();
}

namespace airlock::guest {
namespace {

constexpr Recorder::SourceId service_source = 0;
constexpr Recorder::SourceId tool_source = 1;
constexpr std::size_t hashed_paths_max = 100'000;
constexpr std::size_t input_text_bytes_max = 4096;
constexpr int kernel_minor_bits = 20;

std::int64_t unix_ms_of(Clock::time_point time) {
  const auto wall = std::chrono::system_clock::now() - (Clock::now() - time);
  return std::chrono::duration_cast<std::chrono::milliseconds>(wall.time_since_epoch()).count();
}

std::uint32_t kernel_device_of(const struct stat& file) {
  return major(file.st_dev) << kernel_minor_bits | minor(file.st_dev);
}

/// Such a value is no secret, and a mask would hide all paths below it. The look keeps to the
/// root's filesystem, where it cannot hang.
bool is_existing_path(std::string_view text) {
  if (!text.starts_with('/')) return false;
  const open_how how{.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_XDEV};
  const std::string path(text);
  return Descriptor(
             static_cast<int>(syscall(SYS_openat2, AT_FDCWD, path.c_str(), &how, sizeof how)))
      .is_open();
}

/// A file call writes a draft and renames that. Returns false for an entry about the draft alone.
bool see_through_draft(protocol::RecordEntry& entry) {
  const auto has_name = [](std::string_view path, std::string_view prefix) {
    return path.substr(path.rfind('/') + 1).starts_with(prefix);
  };
  const bool is_new = has_name(entry.from, files::new_draft_prefix);
  if (is_new || has_name(entry.from, files::replacing_draft_prefix)) {
    entry.kind = is_new ? "made" : "changed";
    entry.from.clear();
  }
  return !has_name(entry.path, files::new_draft_prefix) &&
         !has_name(entry.path, files::replacing_draft_prefix);
}

}  // namespace

Recorder::Recorder(EventLoop& loop, Link& link, const Descriptor& disk)
    : loop_(loop),
      disk_(disk),
      queue_(link),
      mask_socket_(loop, std::bind_front(&Recorder::hide_for_guest, this)) {}

// Any program can ask, so the record says that one has.
void Recorder::hide_for_guest(const std::string& name, std::string_view value) {
  Mask::ShortValues unused;
  if (!programs_ || is_existing_path(value) || !mask_.add(name, value, unused)) return;
  queue_.add({.kind = "mask",
              .unix_ms = unix_ms_of(Clock::now()),
              .count = value.size(),
              .text = name,
              .source = protocol::source_of_others});
}

void Recorder::turn(bool on) {
  if (!on) {
    programs_.reset();
    sources_.clear();
  }
  if (!on || programs_) return;
  struct stat root{};
  check(stat("/", &root), "look at the root");
  struct stat disk{};
  check(fstat(disk_.number(), &disk), "look at the disk");
  programs_.emplace(loop_, embedded::record_bpf(), std::bind_front(&Recorder::take, this));
  try {
    volatile RecordSettings& settings = programs_->settings<RecordSettings>();
    settings.root_device = kernel_device_of(root);
    settings.disk_device = kernel_device_of(disk);
    settings.is_awaited = 1;
    const auto [first, last] = std::ranges::minmax(programs_->map_ids());
    settings.first_map = first;
    settings.last_map = last;
    settings.agent_pid = getpid();
    lost_ = 0;
    programs_->attach();
  } catch (const std::exception&) {
    programs_.reset();
    throw;
  }
}

bool Recorder::turn_on_for(const std::string& source) try {
  turn(true);
  return true;
} catch (const std::exception& error) {
  queue_.add({.kind = "gap", .text = error.what(), .source = source});
  queue_.hurry();
  return false;
}

Recorder::SourceId Recorder::expect_command(const protocol::Run& run) {
  expect_service();
  if (!run.is_recorded || !turn_on_for(run.process)) return service_source;
  const SourceId id = ++sources_made_;
  const std::int64_t none = 0;
  check(bpf_map_update_elem(programs_->descriptor_of_map("tasks"), &id, &none, BPF_NOEXIST),
        "record one more command");
  Source& source = sources_[id] = {.process = run.process, .records_input = run.records_input};
  for (const std::string& name : run.masked) {
    const std::string& value = run.env.at(name);
    if (!is_existing_path(value)) mask_.add(name, value, source.short_values);
  }
  programs_->settings<RecordSettings>().source = id;
  // Entries are sure to come, so the command need not share its processor for one to say so.
  programs_->settings<RecordSettings>().is_awaited = 0;
  queue_.expect_more();
  return id;
}

void Recorder::expect_tool(bool is_recorded) {
  if (is_recorded) turn_on_for(protocol::source_of_tools);
  if (programs_) programs_->settings<RecordSettings>().source = tool_source;
}

void Recorder::expect_service() {
  if (programs_) programs_->settings<RecordSettings>().source = service_source;
}

void Recorder::take(std::string_view message) try {
  const auto& traced = *reinterpret_cast<const TracedEntry*>(message.data());
  const auto source = sources_.find(traced.source);
  const bool is_known = source != sources_.end();
  // What the interpreter has sent for a cell is there before anything that the cell has done.
  if (traced.source == service_source) mask_socket_.drain();
  static const Mask::ShortValues none;
  protocol::RecordEntry entry = entry_from(traced, message.substr(sizeof traced), mask_,
                                           is_known ? source->second.short_values : none);
  if (traced.source == tool_source && !see_through_draft(entry)) return;
  if (!is_news(traced, entry)) return;
  entry.unix_ms = unix_ms_of(Clock::time_point(std::chrono::nanoseconds(traced.time)));
  if (traced.kind == traced_start) entry.user = name_of_user(traced.value);
  entry.source =
      traced.source == tool_source ? protocol::source_of_tools : protocol::source_of_others;
  if (is_known) entry.source = source->second.process;
  queue_.add(entry);
} catch (const std::exception&) {
  queue_.add_missing(1);
  throw;
}

// A program that makes a file often goes on to set its mode and its times.
bool Recorder::is_news(const TracedEntry& traced, const protocol::RecordEntry& entry) {
  const auto kind = static_cast<TracedKind>(traced.kind);
  if (kind < traced_made || kind > traced_moved) return true;
  if (!entry.from.empty()) count_path(entry.from, traced_removed);
  count_path(entry.path, kind);
  if (writers_.size() >= hashed_paths_max) writers_.clear();
  const std::uint64_t writer = traced.program != 0 ? traced.program : ~std::uint64_t{traced.pid};
  const std::uint64_t before =
      std::exchange(writers_[std::hash<std::string>()(entry.path)], writer);
  return kind != traced_changed || before != writer;
}

void Recorder::count_path(const std::string& path, TracedKind kind) {
  if (counted_paths_.size() >= hashed_paths_max) return;
  const auto place =
      counted_paths_.try_emplace(std::hash<std::string>()(path), kind == traced_made).first;
  if (kind == traced_removed && place->second) counted_paths_.erase(place);
}

std::uint64_t Recorder::count_paths(bool resets) {
  gather();
  return resets ? std::exchange(counted_paths_, {}).size() : counted_paths_.size();
}

const std::string& Recorder::name_of_user(std::uint32_t user) {
  const auto [place, is_new] = users_.try_emplace(user, std::to_string(user));
  if (is_new && user == 0) place->second = "root";
  if (is_new && user != 0) place->second = find_account(place->second).name;
  return place->second;
}

void Recorder::note_input(SourceId command, std::string_view bytes) {
  const auto found = sources_.find(command);
  if (found == sources_.end() || bytes.empty()) return;
  Source& source = found->second;
  if (!source.input_hash) SHA256Init(&source.input_hash.emplace());
  SHA256Update(&*source.input_hash, reinterpret_cast<const std::uint8_t*>(bytes.data()),
               bytes.size());
  do {
    const std::string_view piece =
        source.records_input ? bytes.substr(0, input_text_bytes_max) : bytes;
    bytes.remove_prefix(piece.size());
    source.unreported_input_bytes += piece.size();
    if (source.records_input) source.unreported_input += piece;
    if (source.unreported_input.size() >= input_text_bytes_max) report_input(source, false);
  } while (!bytes.empty());
  queue_.expect_more();
}

// Only the whole input has a digest, since that of a few keys would give them away.
void Recorder::report_input(Source& source, bool is_last) {
  if (!source.input_hash || (!is_last && source.unreported_input_bytes == 0)) return;
  std::string& text = source.unreported_input;
  std::size_t settled = is_last ? text.size() : mask_.settled_bytes(text);
  if (settled == 0 && text.size() >= input_text_bytes_max) settled = text.size() / 2;
  protocol::RecordEntry entry{
      .kind = "input",
      .unix_ms = unix_ms_of(Clock::now()),
      .count = std::exchange(source.unreported_input_bytes, 0),
      .text = mask_.apply(std::string_view(text).substr(0, settled), source.short_values),
      .source = source.process};
  text = text.substr(settled);
  if (is_last) {
    std::array<char, SHA256_DIGEST_STRING_LENGTH> digits{};
    entry.sha256 = SHA256End(&*source.input_hash, digits.data());
    source.input_hash.reset();
  }
  queue_.add(entry);
}

void Recorder::note_end(SourceId command) {
  if (sources_.contains(command)) just_ended_.push_back(command);
}

// Its variables must not outlive its processes.
void Recorder::forget_unless_alive(SourceId id) {
  const int tasks = programs_->descriptor_of_map("tasks");
  std::int64_t count = 0;
  if (bpf_map_lookup_elem(tasks, &id, &count) == 0 && count > 0) return;
  drain();
  bpf_map_delete_elem(tasks, &id);
  sources_.erase(id);
}

void Recorder::drain() {
  if (!programs_) return;
  programs_->drain();
  const std::uint64_t lost = programs_->settings<RecordSettings>().lost;
  if (lost > lost_) queue_.add_missing(lost - std::exchange(lost_, lost));
}

void Recorder::gather() {
  if (!programs_) return;
  programs_->settings<RecordSettings>().is_awaited = 1;
  settle_ended();
  drain();
  std::vector<SourceId> ended;
  for (auto& [id, source] : sources_) {
    report_input(source, false);
    if (source.has_ended) ended.push_back(id);
  }
  for (const SourceId id : ended) forget_unless_alive(id);
  users_.clear();
  writers_ = {};
}

void Recorder::settle_ended() {
  for (const SourceId id : std::exchange(just_ended_, {})) {
    const auto found = sources_.find(id);
    if (found == sources_.end()) continue;
    drain();
    report_input(found->second, true);
    found->second.has_ended = true;
    forget_unless_alive(id);
    queue_.hurry();
  }
}

void Recorder::begin_incarnation() {
  gather();
  queue_.begin_incarnation();
  counted_paths_ = {};
}

Clock::time_point Recorder::advance() {
  settle_ended();
  return queue_.advance();
}

}  // namespace airlock::guest
