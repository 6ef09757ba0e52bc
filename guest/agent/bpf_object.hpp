#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "guest/agent/event_loop.hpp"

struct bpf_link;
struct bpf_object;
struct ring_buffer;

namespace airlock::guest {

/// The programs of one file of guest/bpf/, in the kernel. Each such file has a `ring`, and one
/// variable for its settings.
class BpfObject {
 public:
  using Reader = std::function<void(std::string_view message)>;

  /// The loop calls `reader` when a program wakes it.
  BpfObject(EventLoop& loop, std::string_view elf, Reader reader);
  BpfObject(const BpfObject&) = delete;
  BpfObject& operator=(const BpfObject&) = delete;

  /// Starts the programs, which run until this is destroyed.
  void attach();
  /// Passes all that the ring holds to the reader.
  void drain();

  template <class Settings>
  volatile Settings& settings() const {
    return *static_cast<Settings*>(settings_.get());
  }
  int descriptor_of_map(const char* name) const;
  std::vector<std::uint32_t> map_ids() const;

 private:
  Reader reader_;
  std::shared_ptr<bpf_object> object_;
  std::shared_ptr<void> settings_;
  std::shared_ptr<ring_buffer> ring_;
  Descriptor wakeups_;
  std::optional<Watch> watch_;
  std::vector<std::shared_ptr<bpf_link>> links_;
};

}  // namespace airlock::guest
