// The ways of asking Slurm for memory.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/units.hpp"

namespace highwater {

// --mem, --mem-per-cpu and --mem-per-gpu. Slurm refuses a mixture of them.
enum class Per { node, cpu, gpu };

struct MemoryOption {
    Per per = Per::node;
    Bytes size;

    // How many CPUs or GPUs it takes for this option to add up to `share`. For --mem, one.
    [[nodiscard]] std::uint64_t units_in(Bytes share) const;

    bool operator==(const MemoryOption&) const = default;
};

// Exact, as --mem takes it: "1200M", "12G".
std::string mem_option_text(Bytes size);

// "--mem=240M", "--mem-per-cpu=2G".
std::string option_text(const MemoryOption& option);

// The memory options among the words of an srun, sbatch or salloc call, in their order.
// --mem=0, which means all that there is, is left out.
std::vector<MemoryOption> memory_options_in(const std::vector<std::string_view>& words);

// What Slurm has allocated to a job on one node.
struct NodeShare {
    Bytes memory;
    std::uint64_t cores = 0;
    std::uint64_t cpus = 0;  // on those cores, though the job may be charged for fewer
    std::optional<std::uint64_t> gpus;
};

// The form of a job's request, from its environment as "NAME=value". Slurm sets one of
// SLURM_MEM_PER_NODE, _CPU and _GPU, but leaves in place any other that came from the job that
// submitted this one. So a variable counts only if it explains the allocation. If two do, the
// later is Slurm's, since new variables are appended.
std::optional<MemoryOption> option_in_environment(const std::vector<std::string_view>& variables,
                                                  const NodeShare& share);

}  // namespace highwater
