#include "base/error.hpp"

#include <fmt/core.h>

namespace airlock {

Error error_of(const std::exception& exception) {
  if (const auto* failure = dynamic_cast<const Failure*>(&exception)) return failure->error();
  return {Errc::internal, exception.what()};
}

void require_known_version(const std::string& what, int version, int version_newest) {
  if (version <= version_newest) return;
  throw Failure(Errc::failed_precondition,
                fmt::format("{} has format version {}, but this Airlock reads only up to {}; "
                            "use a newer Airlock",
                            what, version, version_newest));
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
