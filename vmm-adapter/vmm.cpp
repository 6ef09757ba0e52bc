#include "vmm-adapter/vmm.hpp"

#include "events/ids.hpp"

namespace airlock {

Identity identity_of(std::string_view sandbox, std::string incarnation) {
  const std::string digits = hex_digits_of(sandbox);
  // The leading digits are a time, which sandboxes made together have in common.
  return {std::move(incarnation), "sbx-" + digits.substr(digits.size() - 12), digits};
}

Failure failure_from(const Reason& reason) {
  return {Errc::operation_failed, reason.message, {{"reason", reason.code}}};
}

Reason reason_from(const Error& error, std::string otherwise) {
  for (const Detail& detail : error.details) {
    if (detail.key == "reason") return {detail.value, error.message};
  }
  return {std::move(otherwise), error.message};
}

}  // namespace airlock
