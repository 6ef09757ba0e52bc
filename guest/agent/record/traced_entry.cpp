#include "guest/agent/record/traced_entry.hpp"

#include <arpa/inet.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>

namespace airlock::guest {
namespace {

std::vector<std::string> split_at_nulls(std::string_view text) {
  std::vector<std::string> parts;
  for (std::size_t start = 0; start < text.size();) {
    const std::size_t end = std::min(text.find('\0', start), text.size());
    parts.emplace_back(text.substr(start, end - start));
    start = end + 1;
  }
  return parts;
}

std::string path_from_names(std::string_view names) {
  std::vector<std::string> parts = split_at_nulls(names);
  std::string path;
  for (; !parts.empty(); parts.pop_back()) path.append("/").append(parts.back());
  return path.empty() ? "/" : path;
}

std::string address_from_bytes(std::string_view bytes) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  inet_ntop(bytes.size() == sizeof(in_addr) ? AF_INET : AF_INET6, bytes.data(), text.data(),
            text.size());
  return text.data();
}

}  // namespace

protocol::RecordEntry entry_from(const TracedEntry& traced, std::string_view text, const Mask& mask,
                                 const Mask::ShortValues& short_values) {
  // In the order of TracedKind.
  constexpr std::array kinds{"started", "ended", "made",   "changed", "removed", "moved",
                             "tcp",     "udp",   "module", "probe",   "mount"};
  protocol::RecordEntry entry{.kind = kinds.at(traced.kind),
                              .program = traced.program,
                              .parent = traced.parent,
                              .pid = static_cast<int>(traced.pid),
                              .is_cut = traced.is_cut != 0};
  const std::string_view first = text.substr(0, traced.first_bytes);
  const std::string_view second = text.substr(first.size());
  const auto value = static_cast<int>(traced.value);
  switch (static_cast<TracedKind>(traced.kind)) {
    case traced_start:
      entry.path = first.substr(0, first.find('\0'));
      entry.argv =
          split_at_nulls(entry.is_cut ? second.substr(0, mask.settled_bytes(second)) : second);
      break;
    case traced_end:
      entry.code = WIFEXITED(value) ? WEXITSTATUS(value) : 0;
      entry.signal = WIFSIGNALED(value) ? WTERMSIG(value) : 0;
      break;
    case traced_moved: entry.from = path_from_names(second); [[fallthrough]];
    case traced_made:
    case traced_changed:
    case traced_removed: entry.path = path_from_names(first); break;
    case traced_tcp:
    case traced_udp:
      entry.address = address_from_bytes(text);
      entry.port = value;
      break;
    case traced_module: entry.text = text.substr(0, text.find('\0')); break;
    case traced_probe: break;
    case traced_mount: entry.path = path_from_names(first); break;
  }
  for (std::string* part : {&entry.path, &entry.from}) *part = mask.apply(*part, short_values);
  for (std::string& argument : entry.argv) argument = mask.apply(argument, short_values);
  return entry;
}

}  // namespace airlock::guest
