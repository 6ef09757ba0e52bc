#pragma once

// What the BPF programs share with the agent. It is both C and C++.

#include <linux/types.h>

enum { write_ring_bytes = 512 * 1024, record_ring_bytes = 512 * 1024 };

struct TracedWrite {
  __u32 sector;  ///< Enough for 2 TiB.
  __u32 bytes;
};

struct WriteSettings {
  int major;
  int minor;
};

struct RecordSettings {
  __u64 lost;  ///< Counts what did not fit into the ring.
  __u64 programs;
  __u32 source;       ///< Of the next process that the agent makes.
  __u32 root_device;  ///< In the kernel's own form, as is the next.
  __u32 disk_device;
  __u32 is_awaited;  ///< The next entry wakes the agent. Otherwise only a filling ring does.
  __u32 first_map;   ///< The ids of the maps that only the agent may open.
  __u32 last_map;
  int agent_pid;
};

enum TracedKind {
  traced_start,    ///< The text is the program's path, and then its arguments.
  traced_end,      ///< `value` is a status as from wait().
  traced_made,     ///< In these four, the text is a path's names from last to first.
  traced_changed,  //
  traced_removed,  //
  traced_moved,    ///< A second path follows, which is the old one.
  traced_tcp,      ///< In these two, the text is an address of 4 or 16 bytes, and `value` a port.
  traced_udp,      //
  traced_module,   ///< The text is its name.
  traced_probe,    ///< A BPF program that can watch or change the kernel's work has been loaded.
  traced_mount,    ///< The text is a path, as above.
};

enum { traced_path_bytes_max = 4096, traced_argument_bytes_max = 8192 };

struct TracedEntry {
  __u64 time;  ///< Nanoseconds of CLOCK_MONOTONIC.
  __u64 program;
  __u64 parent;
  __u32 kind;
  __u32 source;
  __u32 pid;
  __u32 value;        ///< Of a start: the user.
  __u32 first_bytes;  ///< Where the second part of the text begins.
  __u32 text_bytes;
  __u32 is_cut;
};
