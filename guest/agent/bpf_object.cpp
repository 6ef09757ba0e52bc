#include "guest/agent/bpf_object.hpp"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <malloc.h>
#include <sys/mman.h>

namespace airlock::guest {
namespace {

constexpr std::size_t settings_bytes = 4096;

template <class Object, class Deleter>
std::shared_ptr<Object> own_bpf(Object* object, Deleter deleter, std::string_view action) {
  check(object == nullptr ? -1 : 0, action);
  return {object, deleter};
}

int pass_to_reader(void* reader, void* message, std::size_t bytes) try {
  (*static_cast<BpfObject::Reader*>(reader))({static_cast<const char*>(message), bytes});
  return 0;
} catch (const std::exception& error) {
  report(error.what());
  return 0;
}

}  // namespace

BpfObject::BpfObject(EventLoop& loop, std::string_view elf, Reader reader)
    : reader_(std::move(reader)),
      object_(own_bpf(bpf_object__open_mem(elf.data(), elf.size(), nullptr), bpf_object__close,
                      "read a BPF program")) {
  check(bpf_object__load(object_.get()), "load a BPF program");
  malloc_trim(0);  // The kernel's types took some MiB.

  void* settings = mmap(nullptr, settings_bytes, PROT_READ | PROT_WRITE, MAP_SHARED,
                        descriptor_of_map(".bss"), 0);
  settings_ = own_bpf(
      settings == MAP_FAILED ? nullptr : settings,
      [](void* mapped) { munmap(mapped, settings_bytes); }, "map a BPF program's settings");
  const int ring = descriptor_of_map("ring");
  ring_ = own_bpf(ring_buffer__new(ring, pass_to_reader, &reader_, nullptr), ring_buffer__free,
                  "map a BPF ring");
  wakeups_ = Descriptor(check(fcntl(ring, F_DUPFD_CLOEXEC, 0), "watch a BPF ring"));
  watch_.emplace(loop, wakeups_, EPOLLIN | EPOLLET, [this] { drain(); });
}

void BpfObject::attach() {
  bpf_program* program = nullptr;
  bpf_object__for_each_program(program, object_.get()) {
    links_.push_back(
        own_bpf(bpf_program__attach(program), bpf_link__destroy, "attach a BPF program"));
  }
}

void BpfObject::drain() { ring_buffer__consume(ring_.get()); }

int BpfObject::descriptor_of_map(const char* name) const {
  return check(bpf_object__find_map_fd_by_name(object_.get(), name), "find a BPF map");
}

std::vector<std::uint32_t> BpfObject::map_ids() const {
  std::vector<std::uint32_t> ids;
  bpf_map* map = nullptr;
  bpf_object__for_each_map(map, object_.get()) {
    bpf_map_info about{};
    std::uint32_t bytes = sizeof about;
    check(bpf_obj_get_info_by_fd(bpf_map__fd(map), &about, &bytes), "look at a BPF map");
    ids.push_back(about.id);
  }
  return ids;
}

}  // namespace airlock::guest
