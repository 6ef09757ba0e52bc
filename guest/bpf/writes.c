// Reports each request that changes one disk. See WriteTrace.

#include "guest/bpf/kernel.h"
#include "guest/bpf/messages.h"

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, write_ring_bytes);
} ring SEC(".maps");

struct WriteSettings settings;

SEC("tp_btf/block_rq_complete")
int BPF_PROG(on_request, struct request* request, int status, unsigned bytes) {
  // Operations that change a disk have odd numbers.
  if (bytes == 0 || (request->cmd_flags & 1) == 0) return 0;
  const struct gendisk* disk = request->q->disk;
  if (disk->major != settings.major || disk->first_minor != settings.minor) return 0;
  struct TracedWrite write = {request->__sector, bytes};
  const int is_filling = bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) >= write_ring_bytes / 4;
  bpf_ringbuf_output(&ring, &write, sizeof write,
                     is_filling ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
  return 0;
}
