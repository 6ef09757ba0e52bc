#include "service/history/record_requests.hpp"

#include <charconv>

#include "actors/runners/runners.hpp"
#include "events/log/record_parts.hpp"
#include "service/internals.hpp"

namespace airlock {
namespace {

/// Drops the batches that lie outside the query's numbers. Any one entry tells a batch's place.
void narrow_to_numbers(const Path& folder, std::vector<PartName>& parts, const RecordQuery& query) {
  std::vector<PartName> samples;
  std::ranges::unique_copy(parts, std::back_inserter(samples), {}, &PartName::batch);
  const auto first_with = [&](std::uint64_t number) {
    return std::ranges::partition_point(samples, [&](const PartName& part) {
      return read_part(folder, part).at(0).at("number") < number;
    });
  };
  const auto first = query.from == 0 ? samples.begin() : first_with(query.from);
  const auto last = query.until == UINT64_MAX ? samples.end() : first_with(query.until);
  std::erase_if(parts, [&](const PartName& part) {
    return (first != samples.begin() && part.batch < std::prev(first)->batch) ||
           (last != samples.end() && part.batch > last->batch);
  });
}

/// A cursor is the name of a part, a space, and how many of its entries have been read.
Page<Json> page_of_parts(const Path& folder, const std::vector<PartName>& parts,
                         const RecordQuery& query, const PageRequest& asked) {
  const std::string first = asked.after.substr(0, asked.after.find(' '));
  std::size_t skipped = 0;
  if (first.size() < asked.after.size())
    std::from_chars(&asked.after[first.size() + 1], asked.after.data() + asked.after.size(),
                    skipped);
  Page<Json> page;
  for (const PartName& part : parts) {
    const std::string name = part.text();
    if (name < first) continue;
    std::vector<Json> entries = read_part(folder, part);
    for (std::size_t place = name == first ? skipped : 0; place < entries.size(); ++place) {
      const std::uint64_t number = entries[place].at("number");
      if (number < query.from || number >= query.until) continue;
      if (page.items.size() == asked.limit) {
        page.next = name + ' ' + std::to_string(place);
        return page;
      }
      page.items.emplace_back(std::move(entries[place]))["source"] = part.source;
    }
  }
  return page;
}

}  // namespace

Task<Sandbox> RecordRequests::catch_up(Caller caller, std::string sandbox) const {
  if ((co_await context_.services.read<Sandbox>(sandbox)).tenant != caller.tenant)
    throw Failure(no_such_sandbox(sandbox));
  if (const SandboxRunner* runner = context_.runners.sandbox_runner(sandbox))
    co_await runner->catch_up_record();
  co_return co_await context_.services.read<Sandbox>(sandbox);
}

Task<Page<Json>> RecordRequests::entries(Caller caller, std::string sandbox, RecordQuery query,
                                         PageRequest page) const {
  const GuestRecord record = (co_await catch_up(caller, sandbox)).record;
  std::optional<std::string> source;
  if (query.session)
    source = (co_await context_.sessions.get(caller, sandbox, *query.session)).name_in_guest();
  co_return co_await context_.services.on_pool([&] {
    const Path folder = context_.services.data.record(sandbox);
    std::vector<PartName> parts = list_parts(folder);
    std::erase_if(parts, [&](const PartName& part) {
      return !part.is_kept_by(record) || part.source != source.value_or(part.source);
    });
    narrow_to_numbers(folder, parts, query);
    return page_of_parts(folder, parts, query, page);
  });
}

Task<void> erase_record(const Services& services, std::string sandbox, RecordErased what,
                        Cause cause) {
  const Sandbox after = co_await services.entities.submit(sandbox, std::move(what), cause);
  co_await blocking(services.runtime.bulk,
                    [&] { remove_erased_parts(services.data.record(sandbox), after.record); });
}

}  // namespace airlock
