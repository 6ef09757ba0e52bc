#include "images/build/template_services.hpp"

#include <fmt/core.h>

#include "base/crypto.hpp"
#include "events/masking.hpp"
#include "guest/protocol/image_settings.hpp"
#include "images/base_snapshot.hpp"
#include "images/build/words.hpp"
#include "vmm-adapter/last_words.hpp"

namespace airlock {
namespace {

constexpr Duration ready_poll_interval{250};

protocol::Run shell_command(const std::string& script, const TemplateService& service) {
  return {.process = "service-" + to_hex(random_bytes(8)),
          .argv = {service.shell, "-c", script},
          .user = service.user};
}

Task<std::string> output_of(Guest& guest, protocol::Run request) {
  const std::unique_ptr<ProcessStream> stream = guest.run(request);
  co_await stream->started();
  // This never acknowledges, so the output must fit the protocol's window.
  for (std::string text;;) {
    const ProcessProgress progress = co_await stream->next();
    for (const Chunk& chunk : progress.chunks) text += chunk.bytes;
    if (progress.exit) co_return text;
  }
}

/// The path, without extension, of the service's `.log` and `.failed` files in the guest.
std::string output_stem(const TemplateService& service) {
  return "/tmp/airlock-start-" + to_hex(sha256(to_text(service))).substr(0, 8);
}

protocol::Run start_command(const TemplateService& service) {
  // Nobody follows its output in a sandbox, so that goes to a file.
  return shell_command(
      fmt::format("{{ {2} -c {0} || : >{1}.failed; }} >>{1}.log 2>&1 &",
                  quote_word(service.command), output_stem(service), service.shell),
      service);
}

Task<void> start_service(Clock& clock, Guest& guest, TemplateService service, Duration timeout) {
  const std::string output = output_stem(service);
  const std::string failed = output + ".failed";
  co_await clock.within(timeout, run_to_end(guest, start_command(service)),
                        boot_timed_out(timeout));

  const auto succeeds = [&](std::string script) -> Task<bool> {
    const protocol::Exit exit = co_await run_to_end(guest, shell_command(script, service));
    co_return exit.code == 0 && exit.signal == 0;
  };
  std::string fault =
      fmt::format("the ready check did not pass within {} s", service.ready_timeout_seconds);
  bool ready = false;
  const auto poll = [&]() -> Task<void> {
    for (;; co_await clock.sleep(ready_poll_interval)) {
      const bool passes = co_await succeeds(service.ready_command);
      if (co_await succeeds("test -e " + failed)) {
        fault = "the start command failed";
        co_return;
      }
      ready = passes;
      if (ready) co_return;
    }
  };
  co_await clock.finishes_within(std::chrono::seconds(service.ready_timeout_seconds), poll());
  if (ready) co_return;

  const std::string tail = co_await clock.within(
      timeout, output_of(guest, shell_command("tail -c 1000 " + output + ".log", service)),
      boot_timed_out(timeout));
  if (!tail.empty()) fault += "; its last output: " + last_words(mask_passwords(tail));
  throw Failure(Errc::operation_failed, fault, {{"reason", "template_not_ready"}});
}

Task<void> append_to_service_list(Guest& guest, std::string text) {
  protocol::Run append = shell_command(R"(printf %s "$1" >>"$0")",
                                       {.user = "root", .shell = protocol::own_shell_path});
  append.argv.insert(append.argv.end(), {protocol::service_list_path, std::move(text)});
  const protocol::Exit exit = co_await run_to_end(guest, append);
  if (exit.code == 0 && exit.signal == 0) co_return;
  throw Failure(Errc::operation_failed, "the list of services could not be written to the disk",
                {{"reason", "template_not_ready"}});
}

}  // namespace

TemplateService wait_for_systemd() {
  // A failed unit leaves it `degraded`, as on any machine.
  return {.ready_command =
              "[ ! -d /run/systemd/system ] || "
              "systemctl is-system-running --wait | grep -qx -e running -e degraded",
          .user = "root",
          .ready_timeout_seconds = 600,
          .shell = protocol::own_shell_path};
}

Task<void> start_services(Clock& clock, Guest& guest, std::vector<TemplateService> services,
                          Duration timeout) {
  std::vector<protocol::Run> commands;
  for (const TemplateService& service : services) {
    co_await start_service(clock, guest, service, timeout);
    if (!service.command.empty()) commands.push_back(start_command(service));
  }
  if (commands.empty()) co_return;
  // In ASCII, so that it can be cut anywhere into pieces that each fit an argument.
  constexpr std::size_t piece_bytes = 32768;
  const std::string list = nlohmann::json(commands).dump(-1, ' ', true);
  for (std::size_t at = 0; at < list.size(); at += piece_bytes) {
    co_await clock.within(timeout, append_to_service_list(guest, list.substr(at, piece_bytes)),
                          boot_timed_out(timeout));
  }
}

}  // namespace airlock
