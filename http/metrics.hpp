#pragma once

#include "actors/core.hpp"
#include "http/message.hpp"

namespace airlock::http {

/// What Prometheus scrapes. No label holds anything that a client chooses freely.
class Metrics {
 public:
  Metrics();
  ~Metrics();

  void count(const Served& served, int status, std::chrono::duration<double> time);

  /// In the text format.
  Task<std::string> report(const Core& core, bool is_ready) const;

 private:
  struct Requests;
  std::unique_ptr<Requests> requests_;
};

}  // namespace airlock::http
