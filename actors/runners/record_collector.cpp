#include "actors/runners/record_collector.hpp"

#include <spdlog/spdlog.h>

#include "actors/runners/sandbox_machine.hpp"
#include "base/crypto.hpp"
#include "events/log/record_parts.hpp"
#include "events/masking.hpp"
#include "guest/protocol/record.hpp"

namespace airlock {
namespace {

constexpr std::size_t batch_bytes_max = 4 * 1024 * 1024;
constexpr std::size_t batch_parts_max = 128;
constexpr std::uint64_t record_bytes_max = 256 * 1024 * 1024;
// A guest's own queue holds less, unless it lies.
constexpr int batches_in_a_row_max = 64;
constexpr std::chrono::seconds rest_between_batches{1};
constexpr std::chrono::seconds page_timeout{10};
constexpr std::int64_t unix_ms_max = 253'402'300'799'000;  // The end of the year 9999.

std::string source_of(const protocol::RecordEntry& entry) {
  const bool is_valid = is_session_id(entry.source) || entry.source == protocol::source_of_tools;
  return is_valid ? entry.source : protocol::source_of_others;
}

std::string line_of(protocol::RecordEntry entry, std::uint64_t number) {
  entry.argv = mask_arguments(entry.argv);
  entry.text = mask_passwords(entry.text);
  entry.source.clear();
  const std::int64_t unix_ms = std::exchange(entry.unix_ms, 0);
  Json fields = entry;
  fields["number"] = number;
  if (unix_ms > 0 && unix_ms <= unix_ms_max) fields["time"] = Instant(Duration(unix_ms));
  if (entry.kind == "ended" && entry.signal == 0) fields["code"] = entry.code;
  return to_text(fields) + '\n';
}

}  // namespace

struct RecordCollector::Batch {
  struct Lines {
    std::string text;
    std::uint64_t count = 0;
  };
  std::map<std::string, Lines> by_source;
  std::uint64_t first_number = 0;  ///< Of the incarnation.
  std::uint64_t until = 0;
  std::size_t bytes = 0;
  std::uint64_t missing = 0;

  /// False if it is full.
  bool add(const protocol::RecordEntry& entry) {
    const std::string source = source_of(entry);
    if (bytes >= batch_bytes_max ||
        (by_source.size() == batch_parts_max && !by_source.contains(source)))
      return false;
    const std::string line = line_of(entry, first_number + until);
    by_source[source].text += line;
    ++by_source[source].count;
    bytes += line.size();
    ++until;
    if (entry.kind == "gap") missing += std::clamp<std::uint64_t>(entry.count, 1, UINT32_MAX);
    return true;
  }
};

bool is_recorded(const Services& services, const Sandbox& sandbox) {
  return sandbox.spec.is_recorded && services.log.keeps_text_apart();
}

Task<void> RecordCollector::run(const SandboxMachine& machine) {
  for (std::weak_ptr<Guest> served;;) {
    {
      Watchers::Watch watch(services_.watchers, sandbox_);
      while (!machine.guest() || machine.guest() == served.lock()) co_await watch.next_change();
    }
    may_have_entries_ = machine.guest()->keeps_record();
    served = machine.guest();
    if (const std::optional<Error> error = co_await error_from(follow(machine.guest()))) {
      served.reset();
      co_await services_.runtime.clock.sleep(retry_delay);  // It throws if that was a cancellation.
      if (error->code != Errc::link_lost)
        spdlog::warn("collecting the record of {} has failed: {}", sandbox_, error->message);
    }
  }
}

Task<void> RecordCollector::follow(std::shared_ptr<Guest> guest) {
  if (!guest->keeps_record()) co_return;
  auto sandbox = co_await services_.read<Sandbox>(sandbox_);
  const bool is_on = sandbox.spec.is_recorded;
  // A guest that cannot turn it on says so in the record of each command.
  co_await error_from(discard(guest->call(protocol::SetRecord{is_on})));
  if (!is_on) co_return;
  for (;; sandbox = co_await services_.read<Sandbox>(sandbox_)) {
    co_await guest->call(protocol::AwaitRecord{sandbox.record.next_entry_of(sandbox.incarnation)});
    if (!co_await collect(*guest, false))
      co_await services_.runtime.clock.sleep(rest_between_batches);
  }
}

Task<void> RecordCollector::catch_up(std::shared_ptr<Guest> guest) {
  if (guest && guest->keeps_record()) co_await error_from(collect_all(*guest, false));
}

Task<void> RecordCollector::finish(std::shared_ptr<Guest> guest) {
  if (!guest) co_return co_await note_loss("there was no link to the guest");
  if (!guest->keeps_record()) co_return;
  may_have_entries_ = true;
  if (const std::optional<Error> error = co_await error_from(collect_all(*guest, true)))
    co_await note_loss(error->message);
  may_have_entries_ = false;
}

Task<void> RecordCollector::note_loss(std::string cause) {
  if (!may_have_entries_) co_return;
  if (is_recorded(services_, co_await services_.read<Sandbox>(sandbox_)))
    co_await services_.entities.submit(sandbox_, RecordInterrupted{std::move(cause)}, {});
  may_have_entries_ = false;
}

Task<void> RecordCollector::collect_all(Guest& guest, bool freezes) {
  for (int left = batches_in_a_row_max; co_await collect(guest, freezes);) {
    if (--left == 0) throw Failure(Errc::operation_failed, "the guest's entries have no end");
  }
}

Task<bool> RecordCollector::collect(Guest& guest, bool freezes) {
  const Semaphore::Guard turn = co_await turns_.acquire();
  const auto sandbox = co_await services_.read<Sandbox>(sandbox_);
  if (!is_recorded(services_, sandbox)) co_return false;
  // A read can lose the race with a rollback, and must not file its entries under the next life.
  if (!guest.is_open()) throw Failure(Errc::link_lost, "the link to the guest was cut");
  Batch batch{.first_number = sandbox.record.first_number_of(sandbox.incarnation),
              .until = sandbox.record.next_entry_of(sandbox.incarnation)};
  bool has_more = true;
  const auto read = [&]() -> Task<void> {
    for (bool has_room = true; has_more && has_room;) {
      const Json answer = co_await guest.call(protocol::ReadRecord{batch.until, freezes});
      auto page = attempt([&] { return answer.get<protocol::RecordPage>(); });
      if (page.error() != nullptr || page.value().first < batch.until ||
          page.value().first > UINT32_MAX)
        throw Failure(Errc::operation_failed, "the guest's record is malformed");
      has_more = !page.value().entries.empty();
      if (!has_more) co_return;
      batch.missing += page.value().first - batch.until;
      batch.until = page.value().first;
      has_room = std::ranges::all_of(page.value().entries, std::bind_front(&Batch::add, &batch));
      has_more = page.value().has_more || !has_room;
    }
  };
  const std::optional<Error> error = co_await error_from(services_.runtime.clock.within(
      page_timeout, read(), {Errc::not_ready, "the guest did not hand over its record in time"}));
  if (batch.by_source.empty() && error) throw Failure(*error);
  if (batch.by_source.empty()) co_return false;
  if (!services_.log.keeps_text_apart()) co_return false;
  // Not to be cut short, since the next batch removes the parts that it finds with no event.
  const auto nothing = []() -> Task<void> { co_return; };
  co_await finally(nothing(), store(sandbox, batch));
  if (error && freezes && batch.bytes < batch_bytes_max / 16) throw Failure(*error);
  co_return has_more;
}

Task<void> RecordCollector::store(Sandbox sandbox, const Batch& batch) {
  const Path folder = services_.data.record(sandbox_);
  const GuestRecord& record = sandbox.record;
  RecordExtended extended{record.batches, sandbox.incarnation, batch.until};
  extended.missing = batch.missing;
  const std::string salt = to_hex(services_.random(sha256_bytes)) + '\n';
  co_await services_.on_pool([&] {
    require_disk_room(services_.host_room());
    make_folder(folder);
    for (const PartName& name : may_have_strays_ ? list_parts(folder) : std::vector<PartName>()) {
      if (!name.is_kept_by(record)) remove_path(folder / name.text());
    }
    may_have_strays_ = true;
    for (const auto& [source, lines] : batch.by_source) {
      RecordPart& part = extended.parts.emplace_back(source, lines.count);
      if (record.bytes >= record_bytes_max || record.is_redacted(record.batches, source)) continue;
      // Each has its own salt, so that no part helps to guess one that has been erased.
      const std::string text = to_hex(sha256(salt + source)) + '\n' + lines.text;
      part.sha256 = to_hex(sha256(text));
      replace_file(folder / PartName{extended.batch, source, part.sha256}.text(), text);
      extended.bytes += text.size();
    }
  });
  const Sandbox after = co_await services_.entities.submit(sandbox_, extended, {});
  if (after.record.redacted_batches != record.redacted_batches)
    co_await services_.on_pool([&] { remove_erased_parts(folder, after.record); });
  may_have_strays_ = false;
}

}  // namespace airlock
