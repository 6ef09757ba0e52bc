#pragma once

// The members of the kernel's types that the programs read. libbpf finds their real offsets in the
// running kernel's description of itself (BTF).

#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct gendisk {
  int major;
  int first_minor;
};

struct request_queue {
  struct gendisk* disk;
};

struct request {
  struct request_queue* q;
  __u32 cmd_flags;
  __u64 __sector;
};

struct mm_struct {
  unsigned long arg_start;
  unsigned long arg_end;
};

struct signal_struct {
  struct {
    int counter;
  } live;
  int group_exit_code;
  unsigned flags;
};

struct cred {
  struct {
    __u32 val;
  } euid;
};

struct task_struct {
  int pid;
  int tgid;
  int exit_code;
  struct mm_struct* mm;
  struct signal_struct* signal;
  struct cred* cred;
  struct cred* real_cred;
};

struct linux_binprm {
  const char* filename;
};

struct super_block {
  __u32 s_dev;
  unsigned long s_magic;
};

struct dentry {
  struct dentry* d_parent;
  struct {
    const char* name;
  } d_name;
  struct super_block* d_sb;
};

struct path {
  struct dentry* dentry;
};

struct inode {
  unsigned short i_mode;
};

struct file {
  unsigned f_mode;
  unsigned f_flags;
  struct inode* f_inode;
  struct path f_path;
};

struct sock {
  struct {
    __u32 skc_daddr;
    __u16 skc_dport;
    struct {
      __u32 words[4];
    } skc_v6_daddr;
    unsigned short skc_family;
  } __sk_common;
};

struct msghdr {
  void* msg_name;
};

struct module {
  char name[56];
};

struct bpf_map {
  __u32 id;
};

#pragma clang attribute pop

// Only a program under a licence that suits the GPL may read the kernel's structures.
char licence[] SEC("license") = "Dual MIT/GPL";
