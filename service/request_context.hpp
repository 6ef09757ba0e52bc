#pragma once

#include "service/sandboxes/session_requests.hpp"

namespace airlock {

class DiskUseRequests;
class TemplateStore;
class Viewers;

/// The dependencies of the request services that build on sandboxes and commands. It outlives them.
struct RequestContext {
  const Services& services;
  const IdempotencyGate& gate;
  const SandboxRequests& sandboxes;
  const SessionRequests& sessions;
  const SnapshotRequests& snapshots;
  Runners& runners;
  const DiskUseRequests& disk_use;
  TemplateStore& template_store;
  Viewers& viewers;
};

}  // namespace airlock
