#pragma once

#include <exception>
#include <stdexcept>
#include <string>
#include <string_view>

#include "guest/protocol/messages.hpp"

namespace airlock::guest {

/// Thrown to refuse the request that is being handled.
struct Refused : std::runtime_error {
  Refused(const char* refusal_code, const std::string& message)
      : std::runtime_error(message), code(refusal_code) {}
  const char* code;
};

/// Thrown by a tool that fails after it has changed something, so that no retry does that again.
struct PartlyDone : std::runtime_error {
  explicit PartlyDone(protocol::Refusal cause)
      : std::runtime_error(cause.message), refusal(std::move(cause)) {}
  protocol::Refusal refusal;
};

/// The code for an errno value that means the same whichever call gave it.
const char* code_for_errno(int error);

protocol::Refusal refusal_for(const std::exception& error);

/// Like refusal_for(), for a tool: errors on files are the request's fault, not the agent's.
protocol::Refusal tool_refusal_for(const std::exception& error);

/// A name from a request in quotes, shortened so that the rest of the sentence is not cut off.
std::string in_quotes(std::string_view name);

}  // namespace airlock::guest
