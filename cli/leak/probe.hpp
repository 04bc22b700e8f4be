// Takes a sample of a running process, without stopping it.
#pragma once

#include "cli/leak/sample.hpp"
#include "cli/node/process_table.hpp"

namespace highwater::leak {

struct Layout {
    Bytes heap;
    std::uint64_t arenas = 0;  // glibc's 64 MiB heaps, which is one an arena until they fill
    std::uint64_t mappings = 0;
};

Layout parse_smaps(std::string_view text);

// Leaves `jobs` empty, and whatever only the process's owner or root may read.
Result<Sample> probe(const cli::ProcessTable& processes, pid_t pid);

}  // namespace highwater::leak
