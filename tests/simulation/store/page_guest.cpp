#include "tests/simulation/store/page_guest.hpp"

#include <cstring>

#include "vmm-adapter/machine_folder.hpp"

namespace airlock::simulation {

using airlock::from_json;
using airlock::to_json;
using storage::page_bytes;

BOOST_DESCRIBE_STRUCT(WriteTracking, (), (epoch, earlier_epoch, written, written_earlier))

namespace {

std::string page_for(std::uint64_t content) {
  std::array<std::uint64_t, page_bytes / sizeof content> words{};
  words.fill(content);
  return std::string(storage::bytes_of<std::uint64_t>(words));
}

std::uint64_t content_of(std::string_view page) {
  std::uint64_t content = 0;
  std::memcpy(&content, page.data(), sizeof content);
  const bool repeats = page.substr(sizeof content) == page.substr(0, page_bytes - sizeof content);
  return repeats ? content : UINT64_MAX;
}

class PageGuestLink final : public Guest {
 public:
  explicit PageGuestLink(std::shared_ptr<PageGuest> guest) : guest_(std::move(guest)) {}

  Task<Json> call(std::string_view op, Json fields, std::string /*attachment*/) override {
    if (op == protocol::DiskWrites::op) co_return guest_->report_writes(fields);
    if (op == protocol::FreeBlocks::op) throw Failure(Errc::invalid_request, "it has no files");
    co_return Json::object();
  }

  std::unique_ptr<ProcessStream> run(const protocol::Run& /*request*/) override { std::abort(); }
  std::unique_ptr<GuestPipe> open_pipe(std::string_view /*op*/, Json /*fields*/) override {
    std::abort();
  }
  void close() override {}
  [[nodiscard]] bool is_open() const override { return true; }
  Task<std::optional<std::string>> closed() override { std::abort(); }

 private:
  std::shared_ptr<PageGuest> guest_;
};

}  // namespace

PageContents contents_of(const File& flat) {
  PageContents contents(flat.size() / page_bytes);
  std::string buffer;
  for_each_batch(storage::data_ranges(flat), [&](storage::PageRange batch) {
    const std::string_view pages = read_pages(flat, batch, buffer);
    for (std::uint64_t place = 0; place < batch.count; ++place) {
      contents[batch.first + place] = content_of(pages.substr(place * page_bytes, page_bytes));
    }
  });
  return contents;
}

PageGuest::PageGuest(const Path& folder)
    : folder_(folder), disk_(folder / machine_file::disk, O_RDWR) {}

Task<std::shared_ptr<Guest>> PageGuest::connect(Identity /*identity*/) {
  co_return std::make_shared<PageGuestLink>(shared_from_this());
}

Task<Reason> PageGuest::death() { std::abort(); }

// Like Firecracker, it forgets its dirty pages whether or not they are then stored.
Task<MachineDump> PageGuest::dump(const storage::PageTable& /*stored*/, bool is_last) {
  const std::set<std::uint64_t> dirty = std::exchange(dirty_, {});
  MachineDump dump{storage::make_draft(folder_), storage::Changes{storage::make_draft(folder_)}};
  dump.state.write_at(0, to_text(tracking));
  dump.memory->draft.resize(memory.size() * page_bytes);
  for (std::uint64_t page = 0; page < memory.size(); ++page) {
    if (is_last && !dirty.contains(page)) continue;
    append(dump.memory->ranges, {page, 1});
    if (memory[page] == 0) continue;
    // Not through File, so that the faults are left for the store's own writes.
    const int draft = dump.memory->draft.descriptor();
    lseek(draft, static_cast<off_t>(page * page_bytes), SEEK_SET);
    if (write(draft, page_for(memory[page]).data(), page_bytes) < 0) throw_system_failure("dump");
  }
  co_return dump;
}

void PageGuest::write_memory(std::uint64_t page, std::uint64_t content) {
  memory[page] = content;
  dirty_.insert(page);
}

void PageGuest::write_disk(std::uint64_t page, std::uint64_t content, bool is_reported) {
  content == 0 ? storage::zero_pages(disk_, {page, 1})
               : disk_.write_at(page * page_bytes, page_for(content));
  if (is_reported) tracking.written.insert(page);
}

Json PageGuest::report_writes(const protocol::DiskWrites& request) {
  const bool is_known = !request.since.empty() && (request.since == tracking.epoch ||
                                                   request.since == tracking.earlier_epoch);
  if (request.since == tracking.epoch) tracking.written_earlier.clear();
  tracking.written_earlier.merge(tracking.written);
  tracking = {request.next, is_known ? request.since : "", {}, tracking.written_earlier};
  protocol::BlockRanges answer{is_known};
  for (const std::uint64_t page : tracking.written_earlier) answer.ranges.emplace_back(page, 1);
  return answer;
}

bool PageGuest::has_its_flat_memory() const {
  return !mapped_ || contents_of(*mapped_) == mapped_contents_;
}

Task<std::shared_ptr<VmmProcess>> PageDriver::boot(Path folder, BootPurpose /*purpose*/) {
  co_return started_ = std::make_shared<PageGuest>(folder);
}

Task<std::shared_ptr<VmmProcess>> PageDriver::restore(Path folder, const storage::PageTable& memory,
                                                      storage::PageRanges overlay) {
  const auto guest = std::make_shared<PageGuest>(folder);
  guest->tracking =
      Json::parse(read_file(folder / machine_file::state).value()).get<WriteTracking>();
  guest->mapped_.emplace(folder / machine_file::memory, O_RDONLY);
  guest->memory = guest->mapped_contents_ = contents_of(*guest->mapped_);
  storage::PackReader packs(folder);
  for_each_run(packs, memory, overlay, [&](storage::PageRun run) {
    for (std::uint64_t place = 0; place < run.range.count; ++place) {
      guest->memory[run.range.first + place] =
          run.id == storage::zero_page ? 0 : content_of(packs.read(run.id + place));
    }
  });
  co_return started_ = guest;
}

}  // namespace airlock::simulation
