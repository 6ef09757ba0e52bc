#include "vmm-adapter/last_words.hpp"

#include <boost/algorithm/string/trim.hpp>
#include "events/reason_codes.hpp"

namespace airlock {
namespace {

constexpr std::size_t last_words_bytes_max = 300;

std::string line_at(std::string_view text, std::size_t start) {
  return last_words(text.substr(start, text.find('\n', start) - start));
}

}  // namespace

std::string last_words(std::string_view text) {
  std::string line(text.substr(text.size() - std::min(text.size(), last_words_bytes_max)));
  for (char& character : line) {
    if (character < ' ' || character > '~') character = ' ';
  }
  return boost::trim_copy(line);
}

Reason reason_from_console(std::string_view console) {
  const std::size_t panic = console.rfind("Kernel panic");
  if (const std::size_t agent = console.rfind("airlock-guest: cannot boot");
      agent != std::string_view::npos) {
    return {"boot_failed", line_at(console, agent)};
  }
  if (panic == std::string_view::npos)
    return reason_of(Death::guest_shutdown, "the guest shut itself down");
  const std::string words = line_at(console, panic);
  if (words.find("Out of memory") != std::string::npos ||
      words.find("deadlocked on memory") != std::string::npos) {
    return reason_of(Death::guest_out_of_memory, "the guest's kernel ran out of memory: " + words);
  }
  // The panic's own line seldom says where. An oops before it does.
  const std::size_t place = console.rfind("RIP: 0010:", panic);
  return reason_of(
      Death::guest_kernel_panic,
      "the guest's kernel stopped: " + words +
          (place == std::string_view::npos ? "" : " (" + line_at(console, place) + ')'));
}

}  // namespace airlock
