#include "common/slurm/gpu_types.hpp"

#include <set>

#include "common/base/program.hpp"
#include "common/base/text.hpp"

namespace highwater {

std::vector<GpuType> read_gpu_types() {
    std::set<std::string> names;
    const Program sinfo{{"sinfo", "--noheader", "--format=%G"}, 5s, {"SINFO_PARTITION"}};

    // A line is like "gpu:a100_40gb:4(S:0,1),gpu:2,shard:8".
    const auto listed = for_each_line(sinfo, [&](std::string_view line) {
        for (const std::string_view gres : split(trim(line), ',')) {
            const auto parts = split(gres.substr(0, gres.find('(')), ':');
            if (parts.size() >= 3 && parts[0] == "gpu") names.emplace(parts[1]);
        }
    });
    std::vector<GpuType> types;
    if (!listed) return types;
    for (const std::string& name : names) {
        if (auto type = gpu_type_named(name)) types.push_back(std::move(*type));
    }
    return types;
}

}  // namespace highwater
