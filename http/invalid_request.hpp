#pragma once

#include "base/error.hpp"

namespace airlock::http {

/// An `invalid_request` that has a more exact status than 400.
class InvalidRequest : public Failure {
 public:
  InvalidRequest(int status, std::string message, std::vector<Detail> details = {})
      : Failure(Errc::invalid_request, std::move(message), std::move(details)), status_(status) {}

  [[nodiscard]] int status() const { return status_; }

 private:
  int status_;
};

}  // namespace airlock::http
