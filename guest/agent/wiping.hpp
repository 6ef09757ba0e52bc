#pragma once

/// A snapshot holds the agent's memory, where environment values must not linger. They are copied
/// at every step from the link to the spawn, so the agent's `operator delete` zeroes all that it
/// frees.
namespace airlock::guest {

/// Zeroes the stack below the caller, where short strings may have left environment values.
void wipe_stack();

}  // namespace airlock::guest
