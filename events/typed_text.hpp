#pragma once

#include "events/event.hpp"

/// What a user has typed may have to be erased, so a chain has only its digest. The text lies
/// beside its event as a JSON object, with a salt that keeps the digest from being guessed.
namespace airlock {

/// Stands where text has been erased.
inline constexpr const char* redacted_text = "[redacted]";

[[nodiscard]] bool may_have_typed_text(const Event& event);

/// Moves the text out of the event's data. Empty if it has none.
std::string take_typed_text(Event& event, std::string_view salt);

/// The reverse of take_typed_text(). If `text` is empty, it puts `redacted_text` there.
void restore_typed_text(Event& event, std::string_view text);

}  // namespace airlock
