#include "cluster/ownership/side_branches.hpp"

#include <spdlog/spdlog.h>

namespace airlock::cluster {
namespace {

constexpr const char* side_branch_verb = "side_branch";
constexpr std::chrono::seconds side_branch_timeout{60};
constexpr std::chrono::seconds side_branch_retry_delay{2};
constexpr std::size_t side_branch_bytes_per_event = 256 * 1024;
constexpr const char* chain_file = "history.json";
constexpr const char* untold_mark = "untold";

std::set<std::string> hashes_in_side_branches(const EventLog& log, const std::string& sandbox) {
  std::set<std::string> hashes;
  for (const Event& event : log.read_stream(sandbox)) {
    if (event.type != SideBranchFound::type) continue;
    for (const ChainLink& link : event.data.get<SideBranchFound>().events) hashes.insert(link.hash);
  }
  return hashes;
}

}  // namespace

SideBranches::SideBranches(Context& context, Locator& locator)
    : context_(context), locator_(locator), folder_(context.services.data.cluster() / "set-aside") {
  context.peers.serve(side_branch_verb, [this](Json call) -> Task<Json> {
    co_await receive(call.at("sandbox"), call.at("branch").get<SideBranchFound>());
    co_return Json::object();
  });
}

// Each step can be repeated, and the chain leaves the log last.
Task<void> SideBranches::set_aside(Sandbox sandbox) {
  const NodeServices& services = context_.services;
  const Path branch =
      folder_ / fmt::format("{}.{}", sandbox.id, co_await context_.epoch_of(sandbox.id));
  co_await services.on_pool([&] {
    KeptChain chain{.sandbox = sandbox.id};
    std::string texts;
    for (const Record& record : services.log.read_chain(sandbox.id)) {
      if (!record.typed_text.empty()) texts += record.typed_text + '\n';
      chain.events.push_back(link_of(chain.events.size() + 1, record));
    }
    make_folder(branch);
    replace_file(branch / chain_file, to_text(chain));
    replace_file(branch / "typed-text.jsonl", texts);
    replace_file(branch / untold_mark, "");
    const Path output = services.data.output(sandbox.id, "").parent_path();
    if (exists(output)) move_path(output, branch / "output");
  });
  for (const Path& parent : {services.data.sandboxes(), services.data.snapshots()}) {
    for (const std::string& name : co_await services.vmm.list(parent)) {
      const bool is_own = name == sandbox.id || sandbox.has_image(name);
      if (is_own) co_await services.vmm.move(parent / name, branch / name);
    }
  }
  co_await context_.chain_transfer.remove(sandbox.id);
  spdlog::warn("{} has gone on elsewhere; what this node had of it is in {}", sandbox.id,
               branch.string());
}

void SideBranches::start() {
  context_.repeat("reporting a side branch", side_branch_retry_delay,
                  [this] { return deliver_all(); });
}

Task<void> SideBranches::deliver_all() {
  if (is_done_) co_return;  // Branches are set aside only while joining.
  std::optional<Error> first;
  for (const std::string& name :
       co_await context_.services.on_pool([&] { return list_folder(folder_); })) {
    const std::optional<Error> error = co_await error_from(deliver(folder_ / name));
    if (!first) first = error;
  }
  if (first) throw Failure(*first);
  is_done_ = true;
}

// Sends the whole chain to the owner, since only the owner knows where the histories diverge.
Task<void> SideBranches::deliver(Path branch) {
  const NodeServices& services = context_.services;
  const std::optional<std::string> text = co_await services.on_pool(
      [&] { return exists(branch / untold_mark) ? read_file(branch / chain_file) : std::nullopt; });
  if (!text) co_return;
  auto chain = co_await services.on_pool(
      [&] { return decode_versioned<KeptChain>(branch.string(), *text); });
  for (auto next = chain.events.begin(); next != chain.events.end();) {
    SideBranchFound offered{context_.settings.name};
    for (std::size_t bytes = 0; next != chain.events.end() && bytes < side_branch_bytes_per_event;
         ++next) {
      bytes += offered.events.emplace_back(std::move(*next)).bytes.size();
    }
    const Node::OwnerLocation location = co_await locator_.locate(chain.sandbox, true);
    if (location.elsewhere) {
      const Json call{{"sandbox", chain.sandbox}, {"branch", offered}};
      co_await context_.peers.call(*location.elsewhere, side_branch_verb, call,
                                   side_branch_timeout);
    } else if (location.request_guard) {
      co_await receive(chain.sandbox, std::move(offered));
    }
  }
  co_await services.on_pool([&] { remove_path(branch / untold_mark); });
}

Task<void> SideBranches::receive(std::string sandbox, SideBranchFound offered) {
  const NodeServices& services = context_.services;
  const KeyedMutex::Lock lock = co_await receiving_.lock(sandbox);
  const Node::RequestGuard request_guard = co_await locator_.guard_request(sandbox);
  co_await services.on_pool([&] {
    std::set<std::string> known;
    for (const Record& record :
         services.log.read_chain(sandbox, offered.events.at(0).link - 1, offered.events.size())) {
      known.insert(to_hex(record.hash));
    }
    const auto is_known = [&](const ChainLink& link) { return known.contains(link.hash); };
    if (!std::ranges::all_of(offered.events, is_known))
      known.merge(hashes_in_side_branches(services.log, sandbox));
    std::erase_if(offered.events, is_known);
  });
  if (!offered.events.empty()) co_await services.record_side_branch(sandbox, std::move(offered));
}

}  // namespace airlock::cluster
