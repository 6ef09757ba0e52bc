#pragma once

#include <boost/describe/class.hpp>
#include <boost/describe/enum.hpp>
#include <exception>
#include <stdexcept>
#include <string>
#include <variant>
#include <vector>

namespace airlock {

/// Stored in events by name. Each API maps these to its own codes and statuses.
BOOST_DEFINE_ENUM_CLASS(Errc, invalid_request, unauthorized, forbidden, not_found, conflict,
                        idempotency_conflict, failed_precondition, rate_limited, not_ready,
                        capacity_unavailable, service_unavailable, operation_failed, internal,
                        version_conflict, link_lost, quota_exceeded)

struct Detail {
  std::string key;
  std::string value;
  bool operator==(const Detail&) const = default;
};
BOOST_DESCRIBE_STRUCT(Detail, (), (key, value))

struct Error {
  Errc code = Errc::internal;
  std::string message;  ///< What was refused and what to do next. Never holds a secret.
  std::vector<Detail> details;
  bool operator==(const Error&) const = default;
};
BOOST_DESCRIBE_STRUCT(Error, (), (code, message, details))

/// The exception that carries an Error up through coroutines and blocking calls.
class Failure : public std::runtime_error {
 public:
  explicit Failure(Error error) : std::runtime_error(error.message), error_(std::move(error)) {}
  Failure(Errc code, std::string message, std::vector<Detail> details = {})
      : Failure(Error{code, std::move(message), std::move(details)}) {}
  [[nodiscard]] const Error& error() const { return error_; }
  [[nodiscard]] Errc code() const { return error_.code; }

 private:
  Error error_;
};

/// Returns the Error in a Failure. Any other exception becomes an `internal` error.
Error error_of(const std::exception& exception);

using Done = std::monostate;

template <class T>
// NOLINTNEXTLINE(bugprone-exception-escape): moving a variant does not throw as it assumes.
struct [[nodiscard]] Result : std::variant<T, Error> {  // std::expected is C++23.
  using std::variant<T, Error>::variant;

  /// Returns the error, or null on success.
  [[nodiscard]] const Error* error() const { return std::get_if<Error>(this); }

  /// Throws Failure if there is no value.
  T& value() {
    if (const Error* refusal = error()) throw Failure(*refusal);
    return std::get<T>(*this);
  }
};

template <class Work>
auto attempt(Work&& work) -> Result<decltype(work())> {
  try {
    return std::forward<Work>(work)();
  } catch (const std::exception& exception) {
    return error_of(exception);
  }
}

/// Why something ended: a code for programs and a sentence for people.
struct Reason {
  std::string code;
  std::string message;
  bool operator==(const Reason&) const = default;
};
BOOST_DESCRIBE_STRUCT(Reason, (), (code, message))

/// Makes an `operation_failed` Failure that has the reason's code as its `reason` detail.
Failure failure_from(const Reason& reason);

/// Undoes failure_from(). An error with no `reason` detail gets the code `otherwise`.
Reason reason_from(const Error& error, std::string otherwise);

/// Throws unless this build can read `version` of the stored format called `what`.
void require_known_version(const std::string& what, int version, int version_newest);

}  // namespace airlock
