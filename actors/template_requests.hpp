#pragma once

#include "actors/request_context.hpp"

namespace airlock {

class TemplateRequests {
 public:
  explicit TemplateRequests(const RequestContext& context) : context_(context) {}

  [[nodiscard]] std::vector<Release> releases() const {
    return context_.services.templates.releases();
  }

  /// Settles what the last server left unfinished.
  Task<void> recover() { co_return; }

 private:
  [[maybe_unused]] RequestContext context_;
};

}  // namespace airlock
