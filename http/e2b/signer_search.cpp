#include "http/e2b/signer_search.hpp"

#include "actors/guest_requests.hpp"
#include "http/e2b/envd.hpp"

namespace airlock::http::e2b {
namespace {

constexpr std::size_t searches_waiting_max = 256;
constexpr int rest_after_miss_factor = 4;
constexpr Duration rest_after_miss_max{1000};
// "v1_", and a SHA-256 in base64 with no padding.
constexpr std::size_t url_signature_bytes = 3 + 43;

bool has_form_of_signature(const Request& request) {
  const std::string signature = request.parameter("signature").value_or("");
  return signature.size() == url_signature_bytes && signature.starts_with("v1_");
}

}  // namespace

Task<std::optional<std::string>> SignerSearch::find(const Request& request) {
  if (!has_form_of_signature(request)) co_return std::nullopt;
  if (turns_.waiting_of(request.client_address) >= searches_waiting_max) {
    throw Failure(Errc::rate_limited, "too many signed URLs are waiting to be checked; try again");
  }
  const Semaphore::Guard turn = co_await turns_.acquire(request.client_address);
  Clock& clock = core_.runtime().clock;
  const Instant began_at = clock.now();
  std::optional<std::string> signer = co_await core_.guests().search([&](const std::string& each) {
    return has_signature_of(request, credentials_.access_token(each));
  });
  if (!signer) {
    co_await clock.sleep(std::clamp<Duration>(rest_after_miss_factor * (clock.now() - began_at), {},
                                              rest_after_miss_max));
  }
  co_return signer;
}

}  // namespace airlock::http::e2b
