#pragma once

#include "actors/request_context.hpp"

namespace airlock {

class PortRequests {
 public:
  explicit PortRequests(const RequestContext& context) : context_(context) {}

 private:
  [[maybe_unused]] RequestContext context_;
};

}  // namespace airlock
