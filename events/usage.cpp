#include "events/usage.hpp"

namespace airlock {

UsageTotals operator+(UsageTotals sum, const UsageTotals& more) {
  boost::mp11::mp_for_each<FieldsOf<UsageTotals>>(
      [&](auto field) { sum.*field.pointer += more.*field.pointer; });
  return sum;
}

UsageTotals operator-(UsageTotals later, const UsageTotals& earlier) {
  boost::mp11::mp_for_each<FieldsOf<UsageTotals>>([&](auto field) {
    later.*field.pointer -= std::min(later.*field.pointer, earlier.*field.pointer);
  });
  return later;
}

UsageTotals usage_between(const VmReading& earlier, const VmReading& later) {
  const auto counters_of = [](const VmReading& reading) {
    return UsageTotals{.cpu_us = reading.cpu_us,
                       .disk_read_bytes = reading.disk_read_bytes,
                       .disk_written_bytes = reading.disk_written_bytes};
  };
  if (earlier.process != later.process) return counters_of(later);
  UsageTotals used = counters_of(later) - counters_of(earlier);
  used.vm_ms = std::max(later.at - earlier.at, Duration::zero()).count();
  const std::int64_t mean_kib = (earlier.memory_bytes + later.memory_bytes) / 2048;
  used.memory_mib_ms = mean_kib * used.vm_ms / 1024;
  return used;
}

void SandboxUsage::book_at(Instant at) {
  hour = hour_of(at);
  first_hour = std::min(first_hour.value_or(hour), hour);
  last_hour = std::max(last_hour, hour);
}

Json describe_usage(const UsageTotals& totals) {
  return {{"cpu_ms", totals.cpu_us / 1000},
          {"vm_ms", totals.vm_ms},
          {"memory_mib_seconds", totals.memory_mib_ms / 1000},
          {"disk_read_bytes", totals.disk_read_bytes},
          {"disk_written_bytes", totals.disk_written_bytes},
          {"network_sent_bytes", totals.sent_bytes},
          {"network_received_bytes", totals.received_bytes}};
}

}  // namespace airlock
