// What is read back from files, /proc and a guest's console.

#include <cassert>

#include "events/store/output_segment.hpp"
#include "events/time.hpp"
#include "vmm-adapter/host.hpp"
#include "vmm-adapter/last_words.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace airlock;
  const std::string text(data, data + size);

  std::string rewritten;
  std::string_view rest = text;
  while (const std::optional<segment::Record> chunk = segment::take_record(rest))
    segment::append_record(rewritten, *chunk, chunk->at);
  assert(text.starts_with(rewritten));
  std::ignore = attempt([&] { return segment::decode_header(text); });
  std::ignore = attempt([&] { return parse_instant(text); });

  cpu_can_virtualize(text);
  for (const char character : reason_from_console(text).message)
    assert(character >= ' ' && character <= '~');
  return 0;
}
