#include "cli/commands/history/open_archive.hpp"

#include <csignal>

#include "base/time_text.hpp"
#include "cli/commands/commands.hpp"
#include "cli/terminal/stop_signal.hpp"
#include "http/field.hpp"
#include "server/endpoint.hpp"

namespace airlock::cli {
namespace {

[[noreturn]] void give_up_writing() {
  if (errno == EPIPE) std::_Exit(signal_status_base + SIGPIPE);
  throw_system_failure("write the output");
}

void warn_of_other_server(const DataDirectory& data) {
  const char* named = std::getenv("SPACE_API_URL");
  if (named == nullptr || *named == 0) return;
  const std::optional<Endpoint> own = find_server(data);
  if (own && std::string_view(named).starts_with(own->api_url)) return;
  complain("this reads " + data.root().string() +
           ", where the server at SPACE_API_URL is not running; give --data-dir for another");
}

}  // namespace

DataDirectory existing_data_directory(const std::string& path) {
  DataDirectory data(path);
  if (!std::filesystem::exists(data.log() / "CURRENT")) {
    throw Failure(Errc::not_found,
                  data.root().string() + " holds no event log; name a server's with --data-dir");
  }
  if (path == default_data_dir()) warn_of_other_server(data);
  return data;
}

OpenArchive::OpenArchive(const std::string& data_dir)
    : data(existing_data_directory(data_dir)),
      store(follow_rocks_store(data.log())),
      log(*store, {}),
      archive{*store, log, data} {}

Instant present_time() { return std::chrono::floor<Duration>(std::chrono::system_clock::now()); }

Instant parse_time_or_age(const std::string& text) {
  const bool has_unit = !text.empty() && std::islower(static_cast<unsigned char>(text.back())) != 0;
  const std::optional<Duration> age = has_unit ? http::parse_duration(text) : std::nullopt;
  return age ? present_time() - *age : parse_time(text);
}

replay::Period period_of(const HistoryScope& scope) {
  replay::Period period;
  if (scope.since) period.since = parse_time_or_age(*scope.since);
  if (scope.until) period.until = parse_time_or_age(*scope.until);
  return period;
}

void write_bytes(std::string_view bytes, std::FILE* stream) {
  if (std::fwrite(bytes.data(), 1, bytes.size(), stream) != bytes.size()) give_up_writing();
}

void flush_standard_output() {
  if (std::fflush(stdout) != 0) give_up_writing();
}

}  // namespace airlock::cli
