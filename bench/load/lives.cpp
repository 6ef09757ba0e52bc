#include "bench/load/lives.hpp"

#include <fmt/format.h>

#include <random>

#include "base/event_loop.hpp"

namespace airlock::bench {
namespace {

using Stopwatch = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

constexpr std::chrono::seconds last_lives_timeout{60};
constexpr std::chrono::milliseconds arrival_interval{2};
constexpr std::chrono::milliseconds rest_after_failure{100};

struct Step {
  const char* name;
  const char* method;
  const char* path_end;  ///< After the sandbox's path, or that of the list.
  const char* header;
  std::string_view body;
  std::string_view mark_of_success;  ///< Searching for it costs far less than parsing.
};

constexpr const char* prefer_wait = "Prefer: wait=30";
constexpr std::string_view succeeded = R"("state":"succeeded")";
constexpr Step create_step{"create", "POST", "", prefer_wait, R"({"template":"seed"})", succeeded};
constexpr Step command_step{"command",
                            "POST",
                            "/commands",
                            "Accept: text/event-stream",
                            R"({"command":["/bin/true"]})",
                            R"("exit_code":0,)"};
constexpr Step suspend_step{"suspend", "POST", ":suspend", prefer_wait, "", succeeded};
constexpr Step delete_step{"delete", "DELETE", "", prefer_wait, "", succeeded};

std::string sandbox_named_in(const std::string& body) {
  constexpr std::string_view key = R"("sandbox_id":")";
  const std::size_t found = body.find(key);
  if (found == std::string::npos) return {};
  const std::size_t start = found + key.size();
  return body.substr(start, body.find('"', start) - start);
}

/// The nearest rank.
Json percentile(const std::vector<double>& sorted, std::size_t percent) {
  return sorted.empty() ? Json() : Json(sorted[(sorted.size() * percent + 99) / 100 - 1]);
}

class Lives {
 public:
  explicit Lives(const LoadPlan& plan)
      : plan_(plan),
        common_headers_(fmt::format("Host: localhost:{}\r\nAuthorization: Bearer {}\r\n"
                                    "Content-Type: application/json\r\nIdempotency-Key: {:x}-{:x}",
                                    plan.server.port(), plan.token, std::random_device{}(),
                                    std::random_device{}())) {
    while (clients_.size() < plan.clients)
      idle_.push_back(&clients_.emplace_back(loop_.get_executor(), plan.server));
  }
  Lives(const Lives&) = delete;
  ~Lives() { loop_.abandon_work(); }

  LoadOutcome run() {
    if (plan_.rate > 0) {
      spawn(loop_.get_executor(), arrive_steadily());
    } else {
      for (LoadClient& client : clients_) spawn(loop_.get_executor(), live_repeatedly(client));
    }
    loop_.run_for(std::chrono::ceil<Stopwatch::duration>(Seconds(plan_.seconds)) +
                  last_lives_timeout);
    return {figures(), std::move(accepted_)};
  }

 private:
  [[nodiscard]] double elapsed() const { return Seconds(Stopwatch::now() - start_).count(); }
  [[nodiscard]] bool may_begin() const { return elapsed() < plan_.seconds && begun_ < plan_.count; }

  Task<void> rest(Stopwatch::duration time) {
    asio::steady_timer timer(loop_, time);
    co_await timer.async_wait(asio::use_awaitable);
  }

  Task<void> live_repeatedly(LoadClient& client) {
    while (may_begin()) {
      ++begun_;
      if (!co_await live(client)) co_await rest(rest_after_failure);
    }
  }

  Task<void> arrive_steadily() {
    for (; may_begin(); co_await rest(arrival_interval)) {
      const auto due = std::min(plan_.count, static_cast<std::uint64_t>(elapsed() * plan_.rate));
      for (; begun_ + skipped_ < due && !idle_.empty(); idle_.pop_back()) {
        ++begun_;
        spawn(loop_.get_executor(), live_once(*idle_.back()));
      }
      skipped_ = due - begun_;
    }
  }

  Task<void> live_once(LoadClient& client) {
    co_await live(client);
    idle_.push_back(&client);
  }

  Task<bool> live(LoadClient& client) {
    const double start = elapsed();
    if (!plan_.sandbox.empty()) {
      const Answer ran = co_await take(client, command_step, '/' + plan_.sandbox);
      co_return count_end(start, went_well(command_step, ran));
    }
    const Answer created = co_await take(client, create_step, "");
    const std::string sandbox = created.status == 202 ? sandbox_named_in(created.body) : "";
    bool is_whole = !is_refusal(created) && went_well(create_step, created);
    if (sandbox.empty()) {
      ++(is_refusal(created) ? refused_ : failed_);
      co_return false;
    }
    accepted_.push_back(sandbox);
    const std::string path = '/' + sandbox;
    const Step& work = plan_.suspends ? suspend_step : command_step;
    if (is_whole) is_whole = went_well(work, co_await take(client, work, path));
    if (!plan_.suspends && !went_well(delete_step, co_await take(client, delete_step, path)))
      is_whole = false;
    co_return count_end(start, is_whole);
  }

  bool count_end(double start, bool is_whole) {
    if (is_whole) {
      milliseconds_.push_back((elapsed() - start) * 1000);
      if (elapsed() <= plan_.seconds) ++whole_in_time_;
    } else {
      ++failed_;
    }
    return is_whole;
  }

  /// After a refusal, waits as long as it is told to and sends the same again.
  Task<Answer> take(LoadClient& client, const Step& step, std::string_view sandbox_path) {
    const std::string request =
        fmt::format("{} /v1/sandboxes{}{} HTTP/1.1\r\n{}-{}\r\n{}\r\nContent-Length: {}\r\n\r\n{}",
                    step.method, sandbox_path, step.path_end, common_headers_, ++keys_made_,
                    step.header, step.body.size(), step.body);
    for (;;) {
      Answer answer = co_await client.send(request);
      ++statuses_[step.name][answer.status];
      if (is_refusal(answer) && !answer.retry_after) ++refusals_without_delay_;
      const bool gives_up = &step == &create_step && (plan_.rate > 0 || elapsed() > plan_.seconds);
      if (!is_refusal(answer) || !answer.retry_after || gives_up) co_return answer;
      co_await rest(*answer.retry_after);
    }
  }

  static bool is_refusal(const Answer& answer) {
    return answer.status == 429 || answer.status == 503;
  }

  bool went_well(const Step& step, const Answer& answer) {
    if (answer.status / 100 == 2 && answer.body.find(step.mark_of_success) != std::string::npos)
      return true;
    if (first_failure_.empty())
      first_failure_ = fmt::format("{}: {} {}", step.name, answer.status, answer.body);
    return false;
  }

  Json figures() {
    std::ranges::sort(milliseconds_);
    const double seconds = std::min(elapsed(), plan_.seconds);
    // Clients that wait for each other end their lives in waves, which a fixed window would cut.
    const double rate = plan_.rate > 0 ? static_cast<double>(whole_in_time_) / seconds
                                       : static_cast<double>(milliseconds_.size()) / elapsed();
    Json statuses = Json::object();
    for (const auto& [step, counts] : statuses_) {
      for (const auto& [status, count] : counts) statuses[step][std::to_string(status)] = count;
    }
    std::uint64_t connections = 0;
    for (const LoadClient& client : clients_) connections += client.connections_opened();
    return {{"seconds", seconds},
            {"lives_per_second", rate},
            {"offered_per_second", static_cast<double>(begun_) / seconds},
            {"p50_ms", percentile(milliseconds_, 50)},
            {"p99_ms", percentile(milliseconds_, 99)},
            {"whole", milliseconds_.size()},
            {"refused", refused_},
            {"failed", failed_},
            {"unfinished", begun_ - milliseconds_.size() - refused_ - failed_},
            {"skipped", skipped_},
            {"statuses", statuses},
            {"refusals_without_retry_after", refusals_without_delay_},
            {"first_failure", first_failure_},
            {"connections", connections},
            {"client_cpu_seconds", static_cast<double>(std::clock()) / CLOCKS_PER_SEC}};
  }

  const LoadPlan& plan_;
  std::string common_headers_;  ///< Ends in the part that all idempotency keys share.
  EventLoop loop_;
  std::deque<LoadClient> clients_;
  std::vector<LoadClient*> idle_;
  Stopwatch::time_point start_ = Stopwatch::now();
  std::uint64_t keys_made_ = 0;
  std::uint64_t begun_ = 0;
  std::uint64_t skipped_ = 0;  ///< They were due while every client was busy.
  std::uint64_t refused_ = 0;
  std::uint64_t failed_ = 0;
  std::uint64_t whole_in_time_ = 0;
  std::uint64_t refusals_without_delay_ = 0;
  std::map<std::string_view, std::map<unsigned, std::uint64_t>> statuses_;
  std::vector<double> milliseconds_;
  std::vector<std::string> accepted_;
  std::string first_failure_;
};

}  // namespace

LoadOutcome run_lives(const LoadPlan& plan) { return Lives(plan).run(); }

}  // namespace airlock::bench
