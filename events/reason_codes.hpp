#pragma once

#include "base/json.hpp"

namespace airlock {

/// The codes of reasons that the server acts on. A Reason stores one by its name.

/// How a VM has died. `vm_lost`: it was gone when the server came back, as after a host's reboot.
BOOST_DEFINE_ENUM_CLASS(Death, vm_lost, vmm_exited, guest_shutdown, guest_out_of_memory,
                        guest_kernel_panic, guest_unresponsive, guest_protocol_violation)

/// Why a memory image cannot be woken.
BOOST_DEFINE_ENUM_CLASS(ImageFault, memory_image_damaged, memory_image_incompatible)

template <class Code>
Reason reason_of(Code code, std::string message) {
  return {name_of(code), std::move(message)};
}

/// Empty if its code is of another kind.
template <class Code>
std::optional<Code> code_in(const Reason& reason) {
  Code code{};
  return boost::describe::enum_from_string(reason.code.c_str(), code) ? std::optional(code)
                                                                      : std::nullopt;
}

template <class Code>
std::optional<Code> code_in(const Error& error) {
  return code_in<Code>(reason_from(error, ""));
}

}  // namespace airlock
