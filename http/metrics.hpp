#pragma once

#include "http/transport/message.hpp"
#include "service/core.hpp"

namespace airlock::http {

/// What Prometheus scrapes. No label holds anything that a client chooses freely.
class Metrics {
 public:
  Metrics();
  ~Metrics();

  void count(const Served& served, int status, std::chrono::duration<double> time);

  /// Renders all metrics in Prometheus's text format.
  Task<std::string> report(const Core& core, bool is_ready) const;

 private:
  struct Requests;
  std::unique_ptr<Requests> requests_;
};

}  // namespace airlock::http
