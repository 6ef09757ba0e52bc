#include "service/templates/layer_packer.hpp"

#include "base/concurrency.hpp"
#include "service/internals.hpp"
#include "vmm-adapter/machine_folder.hpp"

namespace airlock {
namespace {

// Variants of one base differ in their top layers, so a merge of those could not be shared.
constexpr std::size_t unmerged_top_layers = 3;
constexpr std::chrono::seconds silent_preparation_max{5};

/// Which neighbours to merge so that the fewest bytes are copied, and a stock root is not.
std::vector<LayerStack> groups_of(const LayerStack& stack) {
  std::vector<LayerStack> groups;
  std::vector<std::uint64_t> bytes;
  for (const Layer& layer : stack) {
    groups.push_back({layer});
    bytes.push_back(layer.bytes);
    if (groups.size() < machine_file::layers_max) continue;
    std::size_t smallest = stack.front().is_stock ? 1 : 0;
    for (std::size_t at = smallest; at + 1 + unmerged_top_layers < groups.size(); ++at) {
      if (bytes[at] + bytes[at + 1] < bytes[smallest] + bytes[smallest + 1]) smallest = at;
    }
    std::ranges::copy(groups[smallest + 1], std::back_inserter(groups[smallest]));
    bytes[smallest] += bytes[smallest + 1];
    groups.erase(groups.begin() + static_cast<std::ptrdiff_t>(smallest) + 1);
    bytes.erase(bytes.begin() + static_cast<std::ptrdiff_t>(smallest) + 1);
  }
  return groups;
}

}  // namespace

Task<SandboxSpec> prepare_builder(const RunningBuild& build) {
  const SandboxSpec spec{.template_reference = builder_template, .network = NetworkPolicy{}};
  const auto await = [&](Duration limit) {
    return build.context.sandboxes.await_template({builder_tenant}, spec, limit);
  };
  const std::optional<Error> error = co_await error_from(await(silent_preparation_max));
  if (error && error->code != Errc::not_ready) throw Failure(*error);
  if (error) {
    co_await build.log.say("Preparing the builder, which takes a few minutes the first time");
    co_await await(std::chrono::hours(1));
  }
  co_return spec;
}

Task<CachedWork> LayerPacker::perform(std::string task, Json request) {
  if (sandbox_.id().empty()) co_await sandbox_.create(co_await prepare_builder(build_));
  co_return co_await link_.perform(std::move(task), std::move(request));
}

Task<LayerStack> LayerPacker::pack(Path archive) {
  const Json lent = co_await link_.lend_file(std::move(archive));
  co_return (co_await perform("pack", {{"archive", lent}})).layers;
}

Task<CachedWork> LayerPacker::load(std::string upload) {
  const Json work{"archive", upload};
  if (std::optional<CachedWork> known = co_await build_.recall(work)) {
    co_await build_.log.say("(cached)");
    co_return *known;
  }
  const Json lent = co_await link_.lend_file(co_await build_.upload(upload));
  const CachedWork image = co_await perform("load", {{"archive", lent}});
  co_await build_.remember(work, image);
  co_return image;
}

Task<void> LayerPacker::fit(LayerStack& stack) {
  for (const LayerStack& group : groups_of(std::exchange(stack, {}))) {
    const Json work{"merge", group};
    std::optional<CachedWork> merged = CachedWork{group};
    if (group.size() > 1) merged = co_await build_.recall(work);
    if (!merged) {
      merged = co_await perform("merge", {{"layers", link_.lend(group)}});
      merged->layers.resize(std::min<std::size_t>(merged->layers.size(), 1));
      co_await build_.remember(work, *merged);
    }
    stack.insert(stack.end(), merged->layers.begin(), merged->layers.end());
  }
}

}  // namespace airlock
