#include "actors/history_requests.hpp"

#include "actors/rules/sandbox_status.hpp"

namespace airlock {

Task<Page<Event>> HistoryRequests::events(Caller caller, std::string sandbox,
                                          PageRequest page) const {
  co_return co_await services_.on_pool([&] {
    if (services_.views.find<Sandbox>(sandbox).tenant != caller.tenant) {
      throw Failure(no_such_sandbox(sandbox));
    }
    const std::uint64_t after = page.after.empty() ? 0 : decode_ordinal(page.after);
    Page<Event> found;
    // One at a time, since an event can be large.
    for (std::size_t bytes = 0;;) {
      const std::uint64_t link = after + found.items.size();
      const std::vector<Record> next = services_.log.read_chain(sandbox, link, 1);
      if (next.empty()) return found;
      bytes += next[0].bytes.size();
      if (found.items.size() == page.limit || bytes > Views::page_bytes_max) {
        found.next = encode_ordinal(link);
        return found;
      }
      found.items.push_back(next[0].event());
    }
  });
}

}  // namespace airlock
