#include "images/template_services.hpp"

#include <fmt/core.h>

#include "events/support/crypto.hpp"
#include "images/base_snapshot.hpp"
#include "images/words.hpp"
#include "vmm-adapter/last_words.hpp"

namespace airlock {
namespace {

constexpr Duration ready_poll_interval{250};

protocol::Run shell_command(const std::string& script, const TemplateService& service) {
  return {.process = "service-" + to_hex(random_bytes(8)),
          .argv = {"/bin/sh", "-c", script},
          .user = service.user};
}

Task<std::string> output_of(Guest& guest, protocol::Run request) {
  const std::unique_ptr<ProcessStream> stream = guest.run(request);
  co_await stream->started();
  // With no acknowledgement, the guest may send only so much.
  for (std::string text;;) {
    const ProcessProgress progress = co_await stream->next();
    for (const Chunk& chunk : progress.chunks) text += chunk.bytes;
    if (progress.exit) co_return text;
  }
}

}  // namespace

Task<void> start_service(Clock& clock, Guest& guest, TemplateService service, Duration patience) {
  const std::string output = "/tmp/airlock-start-" + to_hex(sha256(to_text(service))).substr(0, 8);
  const std::string failed = output + ".failed";
  // Nobody follows its output in a sandbox, so that goes to a file.
  const std::string start = fmt::format("{{ /bin/sh -c {} || : >{}; }} >>{}.log 2>&1 &",
                                        quote_word(service.command), failed, output);
  co_await clock.within(patience, run_to_end(guest, shell_command(start, service)),
                        boot_timed_out(patience));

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
      patience, output_of(guest, shell_command("tail -c 1000 " + output + ".log", service)),
      boot_timed_out(patience));
  if (!tail.empty()) fault += "; its last output: " + last_words(tail);
  throw Failure(Errc::operation_failed, fault, {{"reason", "template_not_ready"}});
}

}  // namespace airlock
