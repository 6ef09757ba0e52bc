#include "vmm-adapter/vmm.hpp"

#include "events/ids.hpp"

namespace airlock {

Identity identity_of(std::string_view sandbox, std::string incarnation) {
  const std::string digits = hex_digits_of(sandbox);
  // The host name takes the last digits, since the first are a time that sandboxes may share.
  return {std::move(incarnation), "sbx-" + digits.substr(digits.size() - 12), digits};
}

}  // namespace airlock
