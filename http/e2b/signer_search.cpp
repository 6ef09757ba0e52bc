#include "http/e2b/signer_search.hpp"

#include "http/e2b/envd.hpp"
#include "service/sandboxes/guest_requests.hpp"

namespace airlock::http::e2b {
namespace {

constexpr std::size_t searches_waiting_max = 256;
constexpr std::size_t hashes_per_slice = 4096;
constexpr int rest_after_miss_factor = 4;
constexpr Duration rest_after_miss_max{1000};
// "v1_", and a SHA-256 in base64 with no padding.
constexpr std::size_t url_signature_bytes = 3 + 43;

bool has_form_of_signature(const Request& request) {
  const std::string signature = request.parameter("signature").value_or("");
  return signature.size() == url_signature_bytes && signature.starts_with("v1_");
}

/// A tenant's sandboxes, and the tokens that can have fetched their handles.
struct SignerCandidates {
  std::vector<std::string> sandboxes;
  std::vector<const ApiToken*> sources;

  [[nodiscard]] std::size_t pairs() const { return sandboxes.size() * sources.size(); }
};

/// Groups candidates by tenant, cheapest first, so a tenant with many tokens holds up no other.
std::vector<SignerCandidates> candidates_by_tenant(
    std::map<std::string, std::vector<std::string>> sandboxes, const TokenTable& tokens) {
  std::map<std::string, SignerCandidates> by_tenant;
  for (auto& [tenant, ids] : sandboxes) by_tenant[tenant].sandboxes = std::move(ids);
  for (const auto& [id, token] : tokens.all()) {
    if (token.role == Role::auditor || !tokens.is_good(token)) continue;
    if (token.is_operators()) {
      for (auto& [tenant, candidates] : by_tenant) candidates.sources.push_back(&token);
    } else if (const auto own = by_tenant.find(token.tenant); own != by_tenant.end()) {
      own->second.sources.push_back(&token);
    }
  }
  std::vector<SignerCandidates> all;
  for (auto& [tenant, candidates] : by_tenant) {
    if (candidates.pairs() > 0) all.push_back(std::move(candidates));
  }
  std::ranges::sort(all, {}, &SignerCandidates::pairs);
  return all;
}

}  // namespace

std::optional<Signer> SignerSearch::try_each(const Request& request,
                                             std::span<const std::string> sandboxes,
                                             const std::vector<const ApiToken*>& sources) const {
  for (const std::string& sandbox : sandboxes) {
    for (const ApiToken* source : sources) {
      if (has_signature_of(request, credentials_.handle(Handle::access, sandbox, *source))) {
        return Signer{sandbox, source};
      }
    }
  }
  return std::nullopt;
}

Task<std::optional<Signer>> SignerSearch::find(const Request& request, const Sandbox* only) {
  if (!has_form_of_signature(request)) co_return std::nullopt;
  if (permits_.waiting_of(request.client_address) >= searches_waiting_max) {
    throw Failure(Errc::rate_limited, "too many signed URLs are waiting to be checked; try again");
  }
  Semaphore::Guard permit = co_await permits_.acquire(request.client_address);
  Clock& clock = core_.runtime().clock;
  Instant began_at = clock.now();
  std::map<std::string, std::vector<std::string>> sandboxes;
  if (only != nullptr) {
    sandboxes[only->tenant] = {only->id};
  } else {
    sandboxes = co_await core_.guests().ids_by_tenant();
  }
  std::size_t hashes = 0;
  for (const SignerCandidates& candidates :
       candidates_by_tenant(std::move(sandboxes), core_.tokens().table())) {
    const std::size_t step = 1 + (hashes_per_slice / candidates.sources.size());
    for (std::span rest = candidates.sandboxes; !rest.empty();) {
      const std::span some = rest.first(std::min(step, rest.size()));
      rest = rest.subspan(some.size());
      std::optional<Signer> signer = co_await blocking(
          core_.runtime().pool, [&] { return try_each(request, some, candidates.sources); });
      if (signer) co_return signer;
      hashes += some.size() * candidates.sources.size();
      if (hashes < hashes_per_slice) continue;
      hashes = 0;
      const Instant yielded_at = clock.now();
      permit.reset();
      permit = co_await permits_.acquire(request.client_address);
      began_at += clock.now() - yielded_at;
    }
  }
  co_await clock.sleep(std::clamp<Duration>(rest_after_miss_factor * (clock.now() - began_at), {},
                                            rest_after_miss_max));
  co_return std::nullopt;
}

}  // namespace airlock::http::e2b
