#pragma once

#include "guest/protocol/messages.hpp"

/// The requests behind terminals and ports.
namespace airlock::protocol {

/// Sets the size of a process's terminal. Does nothing once the process has ended.
struct Resize {
  static constexpr std::string_view op = "resize";
  std::string process;
  int columns = 0;
  int rows = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Resize, process, columns, rows)

/// Answered with the number of bytes of input that the process has been given.
struct InputLength {
  static constexpr std::string_view op = "input_length";
  std::string process;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(InputLength, process)

/// Opens a pipe to a TCP port of the guest. Bytes may be sent only after its notice.
/// Refused with `not_found` if nothing listens.
struct Connect {
  static constexpr std::string_view op = "connect";
  std::uint16_t port = 0;
  std::string from;             ///< If set, the loopback address to connect from.
  std::uint16_t from_port = 0;  ///< Another is taken if this one is in use.
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Connect, port, from, from_port)

}  // namespace airlock::protocol
