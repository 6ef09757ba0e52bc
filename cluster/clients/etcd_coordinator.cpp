#include "cluster/clients/etcd_coordinator.hpp"

#include <fmt/format.h>

#include "cluster/clients/etcd_json.hpp"

namespace airlock::cluster {
namespace {

constexpr int etcd_steps_at_once = 32;
constexpr Duration etcd_timeout{4000};  // For each member.
constexpr Duration renewal_timeout_min{1000};
constexpr Duration watch_wait_max{15000};
constexpr int quiet_waits_max = 8;
constexpr std::size_t quoted_answer_bytes_max = 200;
constexpr const char* sign_in_path = "/v3/auth/authenticate";
constexpr Duration watch_check_interval{500};

Failure etcd_unavailable(const std::string& why) {
  return {Errc::service_unavailable, "etcd is unavailable: " + why, {{"service", "etcd"}}};
}

/// etcd has then done nothing. A token ends with time, and with any change to users or roles.
bool is_refused_token(std::string_view complaint) {
  return complaint.ends_with("invalid auth token") || complaint.ends_with("user name is empty") ||
         complaint.ends_with("revision of auth store is old");
}

/// A streaming route, such as that of renewals, reports an error inside an answer of 200.
std::optional<std::string> complaint_in(const CurlReply& reply, const Json& answer) {
  if (!reply.failure.empty()) return reply.failure;
  if (!answer.is_object()) {
    // The gateway itself refuses in plain text, as it does a certificate that has a common name.
    return fmt::format(
        "it answered {}, and not with etcd's JSON: {}", reply.status,
        reply.body.substr(0, std::min(reply.body.find('\n'), quoted_answer_bytes_max)));
  }
  const Json& error =
      answer.contains("error") && answer["error"].is_object() ? answer["error"] : answer;
  if (error.contains("message")) return error.value("message", "");
  if (answer.contains("header") || answer.contains("result")) return std::nullopt;
  return fmt::format("it answered {} with no result", reply.status);
}

}  // namespace

EtcdCoordinator::EtcdCoordinator(const Runtime& runtime, EtcdSettings settings)
    : runtime_(runtime),
      urls_(std::move(settings.urls)),
      user_(std::move(settings.user)),
      password_(std::move(settings.password)),
      signing_in_(runtime.io, 1),
      client_(runtime.io, {.tls = std::move(settings.tls)}),
      steps_(runtime.io, etcd_steps_at_once),
      renewal_timeout_(etcd_timeout) {}

CurlRequest EtcdCoordinator::request_to(std::size_t member, const std::string& path,
                                        std::string body) const {
  // With the second header, a member that has no leader refuses at once.
  CurlRequest request{
      .method = "POST",
      .url = urls_[member] + path,
      .headers = {"Content-Type: application/json", "Grpc-Metadata-Hasleader: true"},
      .body = std::move(body)};
  if (!token_.empty() && path != sign_in_path)
    request.headers.push_back("Authorization: " + token_);
  return request;
}

// Only once etcd has asked for it, so that authentication can be turned on while nodes run.
Task<void> EtcdCoordinator::sign_in() {
  if (user_.empty() || !token_.empty()) co_return;
  const Semaphore::Guard alone = co_await runtime_.clock.within(
      etcd_timeout, signing_in_.acquire(), etcd_unavailable("it is slow to sign in").error());
  if (!token_.empty()) co_return;
  const Json message{{"name", user_}, {"password", password_}};
  token_ = (co_await call_members(sign_in_path, message, true, etcd_timeout)).value("token", "");
}

void EtcdCoordinator::note_failure_of(std::size_t member) {
  if (member != preferred_) return;
  ++failures_;
  preferred_ = (member + 1) % urls_.size();
}

Task<Json> EtcdCoordinator::call(std::string path, Json message, bool may_repeat,
                                 Duration timeout) {
  for (bool is_first_try = true;; is_first_try = false) {
    const std::string used = token_;
    try {
      co_return co_await call_members(path, message, may_repeat, timeout);
    } catch (const Failure& failure) {
      if (user_.empty() || !is_first_try || !is_refused_token(failure.error().message)) throw;
    }
    if (token_ == used) token_.clear();
    co_await sign_in();
  }
}

Task<Json> EtcdCoordinator::call_members(std::string path, Json message, bool may_repeat,
                                         Duration timeout) {
  const std::size_t first = preferred_;
  std::vector<std::string> complaints;
  for (std::size_t tried = 0; tried < urls_.size(); ++tried) {
    const std::size_t member = (first + tried) % urls_.size();
    CurlRequest request = request_to(member, path, to_text(message));
    request.timeout = timeout;
    request.may_repeat = may_repeat;
    const CurlReply reply = co_await client_.send(std::move(request));
    Json answer = Json::parse(reply.body, nullptr, false);
    const std::optional<std::string> complaint = complaint_in(reply, answer);
    if (!complaint) co_return answer;
    if (complaint->ends_with("requested lease not found")) {
      throw Failure(Errc::failed_precondition, "this node's lease in etcd has ended");
    }
    complaints.push_back(urls_[member] + ": " + *complaint);
    if (is_refused_token(*complaint)) break;
    note_failure_of(member);
    // Resending a transaction that was applied would wrongly report that its guards failed.
    if (reply.was_sent && !may_repeat) break;
  }
  throw etcd_unavailable(fmt::format("{}", fmt::join(complaints, "; ")));
}

Task<Outcome> EtcdCoordinator::take(Step step) {
  const Semaphore::Guard lock = co_await runtime_.clock.within(
      etcd_timeout, steps_.acquire(), etcd_unavailable("too many calls wait for it").error());
  const Json answer =
      co_await call("/v3/kv/txn", etcd::transaction_of(step), step.changes.empty(), etcd_timeout);
  Outcome outcome = etcd::outcome_of(answer, step.changes.size());
  outcome.found.resize(step.reads.size());
  co_return outcome;
}

Task<LeaseId> EtcdCoordinator::grant_lease(std::chrono::seconds length) {
  // A member that hangs must leave time to ask another.
  renewal_timeout_ = std::clamp(Duration(length) / 4, renewal_timeout_min, etcd_timeout);
  const Json message{{"TTL", std::to_string(length.count())}};
  co_return etcd::number_in(co_await call("/v3/lease/grant", message, true, etcd_timeout), "ID");
}

Task<bool> EtcdCoordinator::renew_lease(LeaseId lease) {
  const Json message{{"ID", std::to_string(lease)}};
  const Json answer = co_await call("/v3/lease/keepalive", message, true, renewal_timeout_);
  co_return etcd::number_in(answer.at("result"), "TTL") > 0;
}

/// Empty if the watch has ended or stayed silent, or if a member has failed since it was opened.
Task<std::optional<Json>> EtcdCoordinator::next_result(Watch& watch, Duration timeout) {
  CurlReply& reply = watch.call->reply;
  const auto has_line = [&] { return reply.body.find('\n') != std::string::npos; };
  for (Duration waited{0}; !has_line(); waited += watch_check_interval) {
    if (reply.has_ended || waited >= timeout || watch.failures_before != failures_) {
      co_return std::nullopt;
    }
    co_await runtime_.clock.finishes_within(watch_check_interval, watch.call->changed.until([&] {
      return has_line() || reply.has_ended;
    }));
  }
  const std::size_t end = reply.body.find('\n');
  const Json line = Json::parse(std::string_view(reply.body).substr(0, end), nullptr, false);
  reply.body.erase(0, end + 1);
  if (!line.contains("result")) {
    watch.is_broken = true;
    co_return std::nullopt;
  }
  co_return std::optional<Json>(std::in_place, line["result"]);
}

Task<EtcdCoordinator::Watch> EtcdCoordinator::open_watch(std::string prefix, Revision revision) {
  for (std::size_t tried = 0; tried < urls_.size(); ++tried) {
    CurlRequest request =
        request_to(preferred_, "/v3/watch", to_text(etcd::watch_of(prefix, revision)));
    request.is_stream = true;
    Watch watch{client_.begin(std::move(request)), preferred_, failures_, revision};
    const std::optional<Json> created = co_await next_result(watch, etcd_timeout);
    if (created && !created->value("canceled", false)) co_return watch;
    if (created) {
      token_.clear();
      co_await sign_in();
      throw etcd_unavailable("it has refused a watch: " + created->value("cancel_reason", ""));
    }
    if (watch.failures_before == failures_) note_failure_of(watch.member);
  }
  throw etcd_unavailable("no member has taken a watch");
}

Task<std::vector<Entry>> EtcdCoordinator::next_changes(std::string prefix, Revision revision) {
  auto idle = idle_watches_.extract(prefix);
  Watch watch;
  if (idle && idle.mapped().delivered == revision) {
    watch = std::move(idle.mapped());
  } else {
    watch = co_await open_watch(prefix, revision);
  }
  const std::optional<Json> result = co_await next_result(watch, watch_wait_max);
  if (!result) {
    // One that is only quiet is kept, since etcd may have compacted away where it began. A member
    // that hangs fails the lease's renewals, and a dead connection fails TCP's keep-alive. But a
    // proxy can hide both, so it is not kept for ever.
    const bool is_open =
        !watch.is_broken && !watch.call->reply.has_ended && watch.failures_before == failures_;
    if (is_open && ++watch.quiet_waits < quiet_waits_max) idle_watches_[prefix] = std::move(watch);
    co_return std::vector<Entry>{};
  }
  if (etcd::number_in(*result, "compact_revision") != 0) {
    throw Failure(Errc::conflict, "etcd no longer keeps the changes that were asked for");
  }
  if (result->value("canceled", false)) throw etcd_unavailable("it has ended a watch");
  std::vector<Entry> entries = etcd::entries_of_events(*result);
  watch.quiet_waits = 0;
  if (!entries.empty()) watch.delivered = entries.back().revision;
  idle_watches_[prefix] = std::move(watch);
  co_return entries;
}

}  // namespace airlock::cluster
