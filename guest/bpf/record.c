// Reports programs, changed paths and connections, and keeps root from stopping that. See
// docs/internals/record.md.

#include "guest/bpf/kernel.h"
#include "guest/bpf/messages.h"

#include <bpf/bpf_endian.h>
#include <linux/errno.h>
#include <linux/in.h>
#include <linux/in6.h>
#include <linux/magic.h>
#include <linux/mount.h>

// The kernel's values, which its headers for programs lack.
enum { family_ipv4 = 2, family_ipv6 = 10 };
enum { mode_write = 1 << 1, mode_created = 1 << 20 };
enum { type_bits = 0170000, type_regular = 0100000, flag_tmpfile = 020000000 };
enum { group_is_exiting = 4, ptrace_attaches = 2, name_bytes_max = 256 };

enum { text_bytes_max = 16384 };

/// What a task has from the one that made it.
struct Descent {
  __u64 program;
  __u64 last_peer;  ///< A hash of where it last sent a datagram.
  __u32 source;
  __u32 owner;  ///< The process that started the program.
  __u32 is_counted;
};

struct Draft {
  struct TracedEntry entry;
  // The verifier cannot tell that the last part to be read fits.
  char text[text_bytes_max + traced_argument_bytes_max];
};

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, record_ring_bytes);
} ring SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
  __uint(map_flags, BPF_F_NO_PREALLOC);
  __type(key, int);
  __type(value, struct Descent);
} descents SEC(".maps");

/// How many tasks each source has. The agent adds and removes the sources.
struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(map_flags, BPF_F_NO_PREALLOC);
  __uint(max_entries, 8192);
  __type(key, __u32);
  __type(value, __s64);
} tasks SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct Draft);
} drafts SEC(".maps");

struct RecordSettings settings;

static __always_inline int is_agent(void) {
  return bpf_get_current_pid_tgid() >> 32 == settings.agent_pid;
}

// The barrier keeps a branch, since the verifier cannot bound a result that is computed without.
static __always_inline int refuse(void) {
  barrier();
  return -EPERM;
}

static __always_inline struct Descent* descent_of(struct task_struct* task) {
  struct Descent* descent =
      bpf_task_storage_get(&descents, task, 0, BPF_LOCAL_STORAGE_GET_F_CREATE);
  if (!descent) __sync_fetch_and_add(&settings.lost, 1);
  return descent;
}

static __always_inline int count_task(__u32 source, __s64 change) {
  __s64* count = bpf_map_lookup_elem(&tasks, &source);
  if (count) __sync_fetch_and_add(count, change);
  return count != 0;
}

static __always_inline struct Draft* begin(enum TracedKind kind, const struct Descent* descent) {
  const __u32 only = 0;
  struct Draft* draft = bpf_map_lookup_elem(&drafts, &only);
  if (!draft || !descent) return 0;
  draft->entry = (struct TracedEntry){.time = bpf_ktime_get_ns(),
                                      .program = descent->program,
                                      .kind = kind,
                                      .source = descent->source,
                                      .pid = bpf_get_current_pid_tgid() >> 32};
  return draft;
}

static __always_inline char* end_of_text(struct Draft* draft) {
  return draft->text + (draft->entry.text_bytes & (text_bytes_max - 1));
}

static __always_inline void add_string(struct Draft* draft, const char* text, __u32 bytes_max) {
  const long bytes = bpf_probe_read_kernel_str(end_of_text(draft), bytes_max, text);
  if (bytes > 0) draft->entry.text_bytes += bytes;
}

static __always_inline int send(struct Draft* draft) {
  const __u64 bytes = sizeof draft->entry + (draft->entry.text_bytes & (text_bytes_max - 1));
  const int wakes =
      settings.is_awaited || bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) >= record_ring_bytes / 8;
  settings.is_awaited = 0;
  if (bpf_ringbuf_output(&ring, draft, bytes, wakes ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP) !=
      0) {
    __sync_fetch_and_add(&settings.lost, 1);
  }
  return 0;
}

// Programs

SEC("tp_btf/sched_process_fork")
int BPF_PROG(on_fork, struct task_struct* parent, struct task_struct* child) {
  if (child->tgid == settings.agent_pid) return 0;
  const struct Descent* from = descent_of(parent);
  struct Descent* to = descent_of(child);
  if (!from || !to) return 0;
  to->program = from->program;
  to->owner = child->tgid == parent->tgid ? from->owner : 0;
  to->source = parent->tgid == settings.agent_pid ? settings.source : from->source;
  to->is_counted = count_task(to->source, 1);
  return 0;
}

SEC("tp_btf/sched_process_exec")
int BPF_PROG(on_exec, struct task_struct* task, int old_pid, struct linux_binprm* binary) {
  struct Descent* descent = descent_of(task);
  struct Draft* draft = begin(traced_start, descent);
  if (!draft) return 0;
  draft->entry.parent = descent->program;
  draft->entry.program = descent->program = __sync_fetch_and_add(&settings.programs, 1) + 1;
  descent->owner = task->tgid;
  descent->last_peer = 0;
  draft->entry.value = task->cred->euid.val;
  add_string(draft, binary->filename, traced_path_bytes_max / 4);
  draft->entry.first_bytes = draft->entry.text_bytes;

  const unsigned long start = task->mm->arg_start;
  unsigned long bytes = task->mm->arg_end - start;
  draft->entry.is_cut = bytes > traced_argument_bytes_max;
  if (bytes > traced_argument_bytes_max) bytes = traced_argument_bytes_max;
  if (bpf_probe_read_user(end_of_text(draft), bytes, (const void*)start) == 0) {
    draft->entry.text_bytes += bytes;
  } else {
    draft->entry.is_cut = 1;
  }
  return send(draft);
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(on_exit, struct task_struct* task) {
  const struct Descent* descent = bpf_task_storage_get(&descents, task, 0, 0);
  if (!descent) return 0;
  const struct signal_struct* group = task->signal;
  if (descent->owner == task->tgid && group->live.counter == 0) {
    struct Draft* draft = begin(traced_end, descent);
    if (!draft) return 0;
    const int of_group = group->group_exit_code;
    const int own = task->exit_code;
    draft->entry.value = (group->flags & group_is_exiting) != 0 ? of_group : own;
    send(draft);
  }
  // Last, since the agent forgets a source that has no tasks.
  if (descent->is_counted) count_task(descent->source, -1);
  return 0;
}

// Paths

struct Walk {
  struct Draft* draft;
  struct dentry* place;
  __u32 top;  ///< Where the last name begins in the text.
};

static long add_name(__u64 index, struct Walk* walk) {
  struct dentry* place = walk->place;
  struct dentry* parent = BPF_CORE_READ(place, d_parent);
  if (parent == place) return 1;
  struct TracedEntry* entry = &walk->draft->entry;
  if (entry->text_bytes - entry->first_bytes > traced_path_bytes_max) {
    entry->is_cut = 1;
    return 1;
  }
  walk->top = entry->text_bytes;
  add_string(walk->draft, BPF_CORE_READ(place, d_name.name), name_bytes_max);
  walk->place = parent;
  return 0;
}

/// Whether it is in the root, or on the disk below that and not reached through an overlay, which
/// works with credentials of its own.
static __always_inline int may_be_in_root(struct dentry* place) {
  const __u32 device = place->d_sb->s_dev;
  if (device != settings.disk_device) return device == settings.root_device;
  const struct task_struct* task = bpf_get_current_task_btf();
  return BPF_CORE_READ(task, cred) == BPF_CORE_READ(task, real_cred);
}

/// Returns whether it is in the root. Of the disk, that is the folder `upper`.
static __always_inline int add_path(struct Draft* draft, struct dentry* place) {
  struct Walk walk = {draft};
  // The copy makes it a plain number to the verifier, as it is in every later round.
  bpf_probe_read_kernel(&walk.place, sizeof place, &place);
  bpf_loop(traced_path_bytes_max, add_name, &walk, 0);
  int is_in_root = 1;
  if (place->d_sb->s_dev == settings.disk_device && !draft->entry.is_cut) {
    is_in_root = bpf_strncmp(draft->text + (walk.top & (text_bytes_max - 1)), 6, "upper") == 0;
    if (is_in_root) draft->entry.text_bytes = walk.top;
  }
  draft->entry.first_bytes = draft->entry.text_bytes;
  return is_in_root;
}

static __always_inline int report_path(enum TracedKind kind, struct dentry* place, int error) {
  if (error != 0 || !may_be_in_root(place) || is_agent()) return 0;
  struct Draft* draft = begin(kind, descent_of(bpf_get_current_task_btf()));
  return draft && add_path(draft, place) ? send(draft) : 0;
}

SEC("fexit/vfs_mkdir")
int BPF_PROG(on_mkdir, void* ids, void* folder, struct dentry* place, int mode, int error) {
  return report_path(traced_made, place, error);
}

SEC("fexit/vfs_mknod")
int BPF_PROG(on_mknod, void* ids, void* folder, struct dentry* place, int mode, int device,
             int error) {
  return report_path(traced_made, place, error);
}

SEC("fexit/vfs_symlink")
int BPF_PROG(on_symlink, void* ids, void* folder, struct dentry* place, void* target, int error) {
  return report_path(traced_made, place, error);
}

SEC("fexit/vfs_link")
int BPF_PROG(on_link, void* old, void* ids, void* folder, struct dentry* place, void* delegated,
             int error) {
  return report_path(traced_made, place, error);
}

SEC("fexit/vfs_unlink")
int BPF_PROG(on_unlink, void* ids, void* folder, struct dentry* place, void* delegated, int error) {
  return report_path(traced_removed, place, error);
}

SEC("fexit/vfs_rmdir")
int BPF_PROG(on_rmdir, void* ids, void* folder, struct dentry* place, int error) {
  return report_path(traced_removed, place, error);
}

SEC("fexit/notify_change")
int BPF_PROG(on_attributes, void* ids, struct dentry* place, void* changes, void* delegated,
             int error) {
  return report_path(traced_changed, place, error);
}

SEC("fexit/vfs_setxattr")
int BPF_PROG(on_set_xattr, void* ids, struct dentry* place, void* name, void* value, long bytes,
             int flags, int error) {
  return report_path(traced_changed, place, error);
}

SEC("fexit/vfs_removexattr")
int BPF_PROG(on_remove_xattr, void* ids, struct dentry* place, void* name, int error) {
  return report_path(traced_changed, place, error);
}

SEC("fexit/vfs_set_acl")
int BPF_PROG(on_set_acl, void* ids, struct dentry* place, void* name, void* acl, int error) {
  return report_path(traced_changed, place, error);
}

SEC("fexit/vfs_remove_acl")
int BPF_PROG(on_remove_acl, void* ids, struct dentry* place, void* name, int error) {
  return report_path(traced_changed, place, error);
}

SEC("lsm/sb_mount")
int BPF_PROG(on_mount, void* source, struct path* place, void* type, unsigned long flags) {
  const unsigned long adjusts = MS_REMOUNT | MS_SHARED | MS_PRIVATE | MS_SLAVE | MS_UNBINDABLE;
  const int has_flags = (flags & MS_MGC_MSK) != MS_MGC_VAL;
  if (!has_flags || (flags & adjusts) == 0) report_path(traced_mount, place->dentry, 0);
  return 0;
}

SEC("lsm/move_mount")
int BPF_PROG(on_move_mount, struct path* from, struct path* to) {
  report_path(traced_mount, to->dentry, 0);
  return 0;
}

// This and the next are called once a rename has succeeded, while the old names still hold.
SEC("fentry/d_move")
int BPF_PROG(on_move, struct dentry* from, struct dentry* to) {
  if (!may_be_in_root(from)) return 0;
  struct Draft* draft = begin(traced_moved, descent_of(bpf_get_current_task_btf()));
  if (!draft) return 0;
  const int enters = add_path(draft, to);
  const __u32 first_bytes = draft->entry.first_bytes;
  const int leaves = add_path(draft, from);
  draft->entry.first_bytes = first_bytes;
  return enters || leaves ? send(draft) : 0;
}

SEC("fentry/d_exchange")
int BPF_PROG(on_exchange, struct dentry* one, struct dentry* other) {
  report_path(traced_changed, one, 0);
  return report_path(traced_changed, other, 0);
}

static __always_inline int is_switch_of_hooks(struct dentry* place) {
  if (place->d_sb->s_magic != PROC_SUPER_MAGIC) return 0;
  char name[16] = {};
  bpf_probe_read_kernel_str(name, sizeof name, place->d_name.name);
  return bpf_strncmp(name, sizeof name, "ftrace_enabled") == 0;
}

SEC("lsm/file_open")
int BPF_PROG(on_open, struct file* file) {
  const unsigned mode = file->f_mode;
  if ((mode & (mode_write | mode_created)) == 0) return 0;
  struct dentry* place = file->f_path.dentry;
  if (is_switch_of_hooks(place)) return refuse();
  if ((file->f_inode->i_mode & type_bits) != type_regular || (file->f_flags & flag_tmpfile) != 0)
    return 0;
  report_path((mode & mode_created) != 0 ? traced_made : traced_changed, place, 0);
  return 0;
}

// Connections

struct Peer {
  __u32 address[4];
  __u32 bytes;
  __u16 port;
};

static __always_inline int report_peer(enum TracedKind kind, struct Peer* peer) {
  const __u32* words = peer->address;
  const int is_short = peer->bytes == 4;
  if (is_short && bpf_ntohl(words[0]) >> 24 == IN_LOOPBACKNET) return 0;
  if (!is_short && (words[0] | words[1] | words[2]) == 0) return 0;
  struct Descent* descent = descent_of(bpf_get_current_task_btf());
  if (!descent) return 0;
  if (kind == traced_udp) {
    __u64 hash = peer->port;
    for (int index = 0; index < 4; ++index) hash = hash * 0x9e3779b97f4a7c15 + words[index];
    if (hash == descent->last_peer) return 0;
    descent->last_peer = hash;
  }
  struct Draft* draft = begin(kind, descent);
  if (!draft) return 0;
  draft->entry.value = bpf_ntohs(peer->port);
  draft->entry.text_bytes = peer->bytes;
  bpf_probe_read_kernel(draft->text, sizeof peer->address, words);
  return send(draft);
}

static __always_inline int is_mapped(const struct Peer* peer) {
  return (peer->address[0] | peer->address[1]) == 0 && peer->address[2] == bpf_htonl(0xffff);
}

static __always_inline struct Peer peer_of(struct sock* socket) {
  struct Peer peer = {.bytes = 16, .port = socket->__sk_common.skc_dport};
  if (socket->__sk_common.skc_family == family_ipv6) {
    bpf_core_read(peer.address, sizeof peer.address, &socket->__sk_common.skc_v6_daddr);
    if (!is_mapped(&peer)) return peer;
  }
  return (struct Peer){{socket->__sk_common.skc_daddr}, 4, peer.port};
}

SEC("fentry/tcp_connect")
int BPF_PROG(on_connect, struct sock* socket) {
  struct Peer peer = peer_of(socket);
  return report_peer(traced_tcp, &peer);
}

static __always_inline int report_datagram(struct sock* socket, struct msghdr* message,
                                           __u32 bytes) {
  struct Peer peer = peer_of(socket);
  union {
    struct sockaddr_in short_one;
    struct sockaddr_in6 long_one;
  } to;
  if (bpf_probe_read_kernel(&to, sizeof to, message->msg_name) == 0) {
    peer = (struct Peer){{to.short_one.sin_addr.s_addr}, 4, to.short_one.sin_port};
    if (to.short_one.sin_family == family_ipv6) {
      __builtin_memcpy(peer.address, &to.long_one.sin6_addr, sizeof peer.address);
      peer.bytes = 16;
    }
  }
  // The kernel passes IPv4 on from one of the two functions below to the other.
  return peer.bytes == bytes && !(bytes == 16 && is_mapped(&peer)) ? report_peer(traced_udp, &peer)
                                                                   : 0;
}

SEC("fentry/udp_sendmsg")
int BPF_PROG(on_datagram, struct sock* socket, struct msghdr* message) {
  return report_datagram(socket, message, 4);
}

SEC("fentry/udpv6_sendmsg")
int BPF_PROG(on_datagram_v6, struct sock* socket, struct msghdr* message) {
  return report_datagram(socket, message, 16);
}

// What could stop the record

SEC("tp_btf/module_load")
int BPF_PROG(on_module, struct module* module) {
  struct Draft* draft = begin(traced_module, descent_of(bpf_get_current_task_btf()));
  if (!draft) return 0;
  add_string(draft, module->name, sizeof module->name);
  return send(draft);
}

SEC("lsm/bpf")
int BPF_PROG(on_bpf, int command, union bpf_attr* attributes) {
  const __u64 probes = 1ULL << BPF_PROG_TYPE_KPROBE | 1ULL << BPF_PROG_TYPE_TRACEPOINT |
                       1ULL << BPF_PROG_TYPE_PERF_EVENT | 1ULL << BPF_PROG_TYPE_RAW_TRACEPOINT |
                       1ULL << BPF_PROG_TYPE_RAW_TRACEPOINT_WRITABLE |
                       1ULL << BPF_PROG_TYPE_TRACING | 1ULL << BPF_PROG_TYPE_LSM;
  if (command != BPF_PROG_LOAD || is_agent()) return 0;
  __u32 type = 0;
  bpf_probe_read_kernel(&type, sizeof type, attributes);  // It is the first member.
  if ((probes >> (type & 63) & 1) == 0) return 0;
  struct Draft* draft = begin(traced_probe, descent_of(bpf_get_current_task_btf()));
  if (draft) send(draft);
  return 0;
}

SEC("lsm/bpf_map")
int BPF_PROG(on_open_map, struct bpf_map* map) {
  if (is_agent() || map->id < settings.first_map || map->id > settings.last_map) return 0;
  return refuse();
}

// This also guards the agent's memory and descriptors.
SEC("lsm/ptrace_access_check")
int BPF_PROG(on_ptrace, struct task_struct* target, unsigned mode) {
  if (target->tgid != settings.agent_pid || (mode & ptrace_attaches) == 0) return 0;
  return refuse();
}

// The kernel does this for PID 1, which the agent is not under systemd.
SEC("lsm/task_kill")
int BPF_PROG(on_signal, struct task_struct* target) {
  if (settings.agent_pid == 1 || target->tgid != settings.agent_pid || is_agent()) return 0;
  return refuse();
}
