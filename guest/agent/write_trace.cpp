#include "guest/agent/write_trace.hpp"

#include <linux/bpf.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <cstring>
#include <vector>

#include "guest/agent/kernel_types.hpp"

namespace airlock::guest {
namespace {

constexpr std::size_t ring_page_bytes = 4096;
constexpr std::int32_t ring_bytes = 512 * 1024;
constexpr std::size_t ring_record_bytes = BPF_RINGBUF_HDR_SZ + sizeof(WriteTrace::Write);

/// Assembles a program whose jumps all lead to its end, or over the next instruction.
class BpfProgram {
 public:
  void load(int size, int to, int base, std::int16_t offset) {
    add(BPF_LDX | BPF_MEM | size, to, base, offset, 0);
  }
  void store_word(int base, std::int16_t offset, int from) {
    add(BPF_STX | BPF_MEM | BPF_W, base, from, offset, 0);
  }
  void compute(int operation, int to, std::int32_t value) {
    add(BPF_ALU64 | operation | BPF_K, to, 0, 0, value);
  }
  void copy(int to, int from) { add(BPF_ALU64 | BPF_MOV | BPF_X, to, from, 0, 0); }
  void point_at_map(int to, const Descriptor& map) {
    add(BPF_LD | BPF_DW, to, BPF_PSEUDO_MAP_FD, 0, map.number());
    add(0, 0, 0, 0, 0);
  }
  void call(bpf_func_id helper) { add(BPF_JMP | BPF_CALL, 0, 0, 0, helper); }
  void skip_if(int left, int comparison, std::int32_t right) {
    add(BPF_JMP | comparison | BPF_K, left, 0, 1, right);
  }
  void end_if(int left, int comparison, std::int32_t right) {
    jumps_to_end_.push_back(code_.size());
    skip_if(left, comparison, right);
  }

  std::vector<bpf_insn> finish() {
    for (const std::size_t jump : jumps_to_end_) {
      code_[jump].off = static_cast<std::int16_t>(code_.size() - jump - 1);
    }
    compute(BPF_MOV, BPF_REG_0, 0);
    add(BPF_JMP | BPF_EXIT, 0, 0, 0, 0);
    return std::move(code_);
  }

 private:
  void add(int code, int to, int from, std::int16_t offset, std::int32_t value) {
    code_.push_back(
        {static_cast<__u8>(code), static_cast<__u8>(to), static_cast<__u8>(from), offset, value});
  }

  std::vector<bpf_insn> code_;
  std::vector<std::size_t> jumps_to_end_;
};

// The tracepoint's arguments are the request, its status, and how many of its bytes are done.
std::vector<bpf_insn> tracing_program(const KernelTypes& types, dev_t disk,
                                      const Descriptor& ring) {
  constexpr int request = BPF_REG_6;
  constexpr int bytes = BPF_REG_7;
  constexpr int stack = BPF_REG_10;
  constexpr std::int16_t record = -std::int16_t{sizeof(WriteTrace::Write)};
  BpfProgram program;
  program.load(BPF_DW, request, BPF_REG_1, 0);
  program.load(BPF_DW, bytes, BPF_REG_1, 16);
  program.end_if(bytes, BPF_JEQ, 0);

  // Operations that change a disk have odd numbers.
  program.load(BPF_W, BPF_REG_2, request, types.offset_of("request", "cmd_flags"));
  program.compute(BPF_AND, BPF_REG_2, 1);
  program.end_if(BPF_REG_2, BPF_JEQ, 0);

  program.load(BPF_DW, BPF_REG_2, request, types.offset_of("request", "q"));
  program.load(BPF_DW, BPF_REG_2, BPF_REG_2, types.offset_of("request_queue", "disk"));
  program.load(BPF_W, BPF_REG_3, BPF_REG_2, types.offset_of("gendisk", "major"));
  program.end_if(BPF_REG_3, BPF_JNE, static_cast<std::int32_t>(major(disk)));
  program.load(BPF_W, BPF_REG_3, BPF_REG_2, types.offset_of("gendisk", "first_minor"));
  program.end_if(BPF_REG_3, BPF_JNE, static_cast<std::int32_t>(minor(disk)));

  program.load(BPF_DW, BPF_REG_2, request, types.offset_of("request", "__sector"));
  program.store_word(stack, record, BPF_REG_2);
  program.store_word(stack, record + std::int16_t{offsetof(WriteTrace::Write, bytes)}, bytes);

  program.point_at_map(BPF_REG_1, ring);
  program.compute(BPF_MOV, BPF_REG_2, BPF_RB_AVAIL_DATA);
  program.call(BPF_FUNC_ringbuf_query);
  program.compute(BPF_MOV, BPF_REG_4, BPF_RB_NO_WAKEUP);
  program.skip_if(BPF_REG_0, BPF_JLT, ring_bytes / 4);
  program.compute(BPF_MOV, BPF_REG_4, BPF_RB_FORCE_WAKEUP);

  program.point_at_map(BPF_REG_1, ring);
  program.copy(BPF_REG_2, stack);
  program.compute(BPF_ADD, BPF_REG_2, record);
  program.compute(BPF_MOV, BPF_REG_3, sizeof(WriteTrace::Write));
  program.call(BPF_FUNC_ringbuf_output);
  return program.finish();
}

// The kernel wants zeros in all that a command does not use, which braces do not give a union.
bpf_attr blank_bpf_attributes() {
  bpf_attr attributes;
  std::memset(&attributes, 0, sizeof attributes);
  return attributes;
}

Descriptor make_bpf_object(bpf_cmd command, const bpf_attr& attributes, std::string_view action) {
  return Descriptor(
      static_cast<int>(check(syscall(SYS_bpf, command, &attributes, sizeof attributes), action)));
}

Descriptor make_ring() {
  bpf_attr map = blank_bpf_attributes();
  map.map_type = BPF_MAP_TYPE_RINGBUF;
  map.max_entries = ring_bytes;
  return make_bpf_object(BPF_MAP_CREATE, map, "make a BPF ring");
}

std::uint64_t* map_ring(const Descriptor& ring, off_t offset, std::size_t size, int protection) {
  void* address = mmap(nullptr, size, protection, MAP_SHARED, ring.number(), offset);
  if (address == MAP_FAILED) throw_errno("map", "a BPF ring");
  return static_cast<std::uint64_t*>(address);
}

Descriptor attach_tracing_program(dev_t disk, const Descriptor& ring) {
  const KernelTypes types;
  const std::vector<bpf_insn> code = tracing_program(types, disk, ring);
  bpf_attr load = blank_bpf_attributes();
  load.prog_type = BPF_PROG_TYPE_TRACING;
  load.expected_attach_type = BPF_TRACE_RAW_TP;
  load.attach_btf_id = types.id_of_typedef("btf_trace_block_rq_complete");
  load.insns = reinterpret_cast<std::uintptr_t>(code.data());
  load.insn_cnt = code.size();
  // Only a program under a licence that suits the GPL may read the kernel's structures.
  load.license = reinterpret_cast<std::uintptr_t>("Dual MIT/GPL");
  const Descriptor program = make_bpf_object(BPF_PROG_LOAD, load, "load a BPF program");

  bpf_attr attach = blank_bpf_attributes();
  attach.raw_tracepoint.prog_fd = program.number();
  return make_bpf_object(BPF_RAW_TRACEPOINT_OPEN, attach, "attach a BPF program");
}

}  // namespace

// A ring is a page with the reader's position, one with the writers', and then the records.
WriteTrace::WriteTrace(EventLoop& loop, dev_t disk, std::function<void(Write)> on_write)
    : on_write_(std::move(on_write)),
      ring_(make_ring()),
      consumed_(map_ring(ring_, 0, ring_page_bytes, PROT_READ | PROT_WRITE)),
      produced_(map_ring(ring_, ring_page_bytes, ring_page_bytes + ring_bytes, PROT_READ)),
      attachment_(attach_tracing_program(disk, ring_)),
      watch_(loop, ring_, EPOLLIN | EPOLLET, [this] { drain(); }) {}

void WriteTrace::drain() {
  static_assert(ring_bytes % ring_record_bytes == 0, "no record wraps around");
  const char* records = reinterpret_cast<const char*>(produced_) + ring_page_bytes;
  const std::uint64_t end = __atomic_load_n(produced_, __ATOMIC_ACQUIRE);
  for (std::uint64_t place = *consumed_; place < end; place += ring_record_bytes) {
    const char* record = records + place % ring_bytes;
    const auto* length = reinterpret_cast<const std::uint32_t*>(record);
    if ((__atomic_load_n(length, __ATOMIC_ACQUIRE) & BPF_RINGBUF_BUSY_BIT) != 0) return;
    on_write_(*reinterpret_cast<const Write*>(record + BPF_RINGBUF_HDR_SZ));
    __atomic_store_n(consumed_, place + ring_record_bytes, __ATOMIC_RELEASE);
  }
}

}  // namespace airlock::guest
