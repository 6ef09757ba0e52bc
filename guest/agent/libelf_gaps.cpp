// The static libelf of elfutils 0.192, which Debian 13 has, lacks these two. They set up and free a
// tree that starts as zeroes, and that only elf_getdata_rawchunk() fills. A use of that would not
// link.

extern "C" [[gnu::weak]] void eu_search_tree_init(void* /*tree*/) {}

extern "C" [[gnu::weak]] void eu_search_tree_fini(void* /*tree*/, void (* /*free_node*/)(void*)) {}
