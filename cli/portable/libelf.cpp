// The static libelf of elfutils 0.192, as in Debian 13, calls these two functions and lacks them.
// They look after a tree that only elf_getdata_rawchunk fills, which Highwater never calls.

extern "C" {

[[gnu::weak]] void eu_search_tree_init(void* /*tree*/) {}
[[gnu::weak]] void eu_search_tree_fini(void* /*tree*/, void (* /*free_node*/)(void*)) {}

}  // extern "C"
