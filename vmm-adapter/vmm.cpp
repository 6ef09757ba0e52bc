#include "vmm-adapter/vmm.hpp"

#include "events/ids.hpp"

namespace airlock {

Identity identity_of(std::string_view sandbox, std::string incarnation) {
  const std::string digits = hex_digits_of(sandbox);
  // The leading digits are a time, which sandboxes made together have in common.
  return {std::move(incarnation), "sbx-" + digits.substr(digits.size() - 12), digits};
}

}  // namespace airlock
