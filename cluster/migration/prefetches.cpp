#include "cluster/migration/prefetches.hpp"
#include "events/sandbox_status.hpp"

namespace airlock::cluster {
namespace {

constexpr const char* prefetch_verb = "prefetch";
// A download can take long, so it is asked about in short calls.
constexpr std::chrono::seconds prefetch_wait{5};
constexpr std::chrono::seconds prefetch_call_timeout{15};
constexpr std::chrono::minutes prefetch_kept_for{3};

}  // namespace

Path prefetched(const DataDirectory& data, const std::string& id) {
  return data.scratch() / (id + ".incoming");
}

Prefetches::Prefetches(Context& context)
    : context_(context), changed_(context.services.runtime.io) {
  context.peers.serve(prefetch_verb, std::bind_front(&Prefetches::answer, this));
}

Task<void> Prefetches::ask(Member node, std::string sandbox, Manifest uploaded) {
  const Json asked{{"sandbox", sandbox},
                   {"nonce", context_.services.new_id("")},
                   {"files", Manifest{.folder = uploaded.folder, .snapshots = uploaded.snapshots}}};
  for (bool has_ended = false; !has_ended;) {
    const Json answered =
        co_await context_.peers.call(node, prefetch_verb, asked, prefetch_call_timeout);
    has_ended = answered.at("has_ended").get<bool>();
  }
}

Task<Json> Prefetches::answer(Json asked) {
  const std::string name = asked.at("nonce");
  const auto [entry, is_new] = jobs_.try_emplace(name, std::make_shared<Job>());
  const std::shared_ptr<Job> job = entry->second;
  if (is_new) spawn(context_.services.runtime.io, run(name, std::move(asked)));
  co_await context_.clock.finishes_within(prefetch_wait,
                                          changed_.until([&] { return job->has_ended; }));
  if (job->error) throw Failure(*job->error);
  co_return Json{{"has_ended", job->has_ended}};
}

Task<void> Prefetches::run(std::string name, Json asked) {
  const std::string sandbox = asked.at("sandbox");
  {
    const KeyedMutex::Lock lock = co_await context_.move_locks.lock(sandbox);
    stocks_[sandbox].job = name;
    const std::optional<Error> error =
        co_await error_from(fetch(sandbox, asked.at("files").get<Manifest>()));
    *jobs_.at(name) = {true, error};
    changed_.notify();
  }

  // The move may never come. What this fails to remove, the next start sweeps.
  co_await context_.clock.sleep(prefetch_kept_for);
  const KeyedMutex::Lock lock = co_await context_.move_locks.lock(sandbox);
  jobs_.erase(name);
  if (!stocks_.contains(sandbox) || stocks_.at(sandbox).job != name) co_return;
  const auto stock = stocks_.extract(sandbox);
  for (const std::string& id : stock.mapped().ids)
    co_await error_from(context_.services.vmm.remove(prefetched(context_.services.data, id)));
}

Task<void> Prefetches::fetch(std::string sandbox, Manifest uploaded) {
  const NodeServices& services = context_.services;
  std::set<std::string>& ids = stocks_.at(sandbox).ids;
  if (!is_id(sandbox, id_prefix::sandbox)) throw Failure(no_such_sandbox(sandbox));
  co_await services.require_disk_room();
  for (const auto& [id, files] : uploaded.snapshots) {
    const Path image = prefetched(services.data, id);
    if (!is_id(id, id_prefix::snapshot) || co_await services.vmm.has_image(image)) continue;
    ids.insert(id);
    co_await context_.folder_store.get(files, image);
  }
  if (!uploaded.folder || uploaded.folder->files.empty()) co_return;

  const Path folder = prefetched(services.data, *ids.insert(sandbox).first);
  const Path draft = prefetched(services.data, *ids.insert(sandbox + ".next").first);
  co_await services.vmm.remove(draft);
  co_await context_.folder_store.get(uploaded.folder->files, draft);
  co_await services.vmm.unpack(draft, folder);
  co_await services.vmm.move(draft, folder);
  co_await services.vmm.cache_memory(folder);
}

}  // namespace airlock::cluster
