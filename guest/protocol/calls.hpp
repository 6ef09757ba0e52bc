#pragma once

#include "guest/protocol/messages.hpp"

/// Messages that let a tool outlive its link, and make a change to files exactly once.
namespace airlock::protocol {

/// More fields of a `tool` request. The agent keeps a tool that has a `call` across cut links, and
/// the same request on a later link goes on with it.
struct Call {
  std::string call;
  /// Names a change that must be made once, by however many calls. Its tool writes no output, and
  /// changes nothing before the end of its input.
  std::string once;
  std::uint64_t input_offset = 0;   ///< Where this pipe's input begins. Repeated bytes are skipped.
  std::uint64_t output_offset = 0;  ///< How much of the output the host has taken.
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Call, call, once, input_offset, output_offset)

/// Tells the agent that the host will not resume the call. Always succeeds.
struct EndCall {
  static constexpr std::string_view op = "end_call";
  std::string call;
  std::string recorded;  ///< A `once` whose result the host has logged, if any.
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(EndCall, call, recorded)

}  // namespace airlock::protocol
