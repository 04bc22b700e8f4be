#include "common/slurm/whole_nodes.hpp"

#include "common/base/program.hpp"
#include "common/base/text.hpp"
#include "common/slurm/ranges.hpp"

namespace highwater {

const WholeNodes::Sizes& WholeNodes::sizes_in(const std::string& cluster) {
    const auto [found, is_new] = clusters_.try_emplace(cluster);
    Sizes& sizes = found->second;
    if (!is_new) return sizes;

    Program sinfo{{"sinfo", "--all", "--Node", "--noheader", "--format=%N %c %m"}};
    sinfo.environment = {"SINFO_PARTITION"};
    if (other_clusters_) sinfo.words.push_back("--clusters=" + cluster);
    const auto listed = for_each_line(sinfo, [&](std::string_view line) {
        const std::string node(take_until(line, ' '));
        const auto cpus = parse_number(take_until(line, ' '));
        const auto memory = parse_size(line);
        if (cpus && memory) sizes[node] = {*cpus, *memory};
    });
    if (!listed) error_ = listed.error();
    return sizes;
}

bool WholeNodes::were_held_by(const SacctJob& job) {
    if (job.asked_for_whole_nodes) return true;
    const Sizes& sizes = sizes_in(job.cluster);
    const auto fills = [&](const Size& size) {
        return job.cpus >= size.cpus || job.memory >= size.memory;
    };
    if (const auto only = sizes.find(job.node_list); only != sizes.end())
        return fills(only->second);

    const auto nodes = expand_ranges(job.node_list, job.nodes);
    if (!nodes || nodes->empty()) return false;

    Size all;
    for (const std::string& node : *nodes) {
        const auto found = sizes.find(node);
        if (found == sizes.end()) return false;
        all.cpus += found->second.cpus;
        all.memory += found->second.memory;
    }
    return fills(all);
}

}  // namespace highwater
