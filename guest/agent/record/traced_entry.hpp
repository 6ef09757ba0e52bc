#pragma once

#include "guest/agent/record/mask.hpp"
#include "guest/bpf/messages.h"
#include "guest/protocol/record.hpp"

namespace airlock::guest {

/// What the BPF programs have reported, with all fields but the time, the user and the source.
protocol::RecordEntry entry_from(const TracedEntry& traced, std::string_view text, const Mask& mask,
                                 const Mask::ShortValues& short_values);

}  // namespace airlock::guest
