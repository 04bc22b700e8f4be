#include "common/slurm/job_limits.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "common/base/program.hpp"
#include "common/base/text.hpp"
#include "common/slurm/ranges.hpp"

namespace highwater {
namespace {

// From a list such as "cpu=4,mem=500", or "cpu=N(2),mem=500(40)" with what is in use.
std::optional<Bytes> memory_in_tres(std::string_view list) {
    for (std::string_view value : split(list, ',')) {
        if (take_until(value, '=') == "mem") return parse_size(take_until(value, '('));
    }
    return std::nullopt;
}

bool list_has(std::string_view list, std::string_view item) {
    return std::ranges::count(split(list, ','), item) > 0;
}

std::vector<std::string> node_names_in(const std::string& list) {
    constexpr std::size_t most_nodes = 1'000'000;
    return expand_ranges(list, most_nodes).value_or(std::vector<std::string>{});
}

// A partition's own limit, in either form, replaces the cluster's.
Bytes partition_limit(const JobLimits& limits, std::uint32_t cpus) {
    Config cluster = limits.slurm_conf;
    std::erase_if(cluster.lines, [](const ConfigLine& line) {
        return lower_case(line.words.front()).starts_with("partitionname=");
    });
    for (const auto& [text, times] : {std::pair(limits.partition.word("MaxMemPerNode"), 1U),
                                      {limits.partition.word("MaxMemPerCPU"), cpus},
                                      {cluster.value("MaxMemPerNode").value_or(""), 1U},
                                      {cluster.value("MaxMemPerCPU").value_or(""), cpus}}) {
        if (const auto size = parse_size(text); size > Bytes{}) return *size * times;
    }
    return Bytes::max();
}

// Whether `node` has all that made `model` suit the job. This errs towards no.
bool is_as_good(const ScontrolRecord& node, const ScontrolRecord& model,
                const ScontrolRecord& job) {
    if (!job.word("Reservation").empty()) return node.word("NodeName") == model.word("NodeName");

    const bool has_gres = std::ranges::any_of(gres_keys, [&](const char* key) {
        return job.word(key).find("gres") != std::string::npos;
    });
    if (has_gres && node.word("Gres") != model.word("Gres")) return false;

    const std::string constraint = job.word("Features");
    const std::string features = model.word("AvailableFeatures");
    return std::ranges::all_of(split(features, ','), [&](std::string_view feature) {
        return constraint.find(feature) == std::string::npos ||
               list_has(node.word("AvailableFeatures"), feature);
    });
}

// What the smallest has for jobs, among the `count` largest nodes that suit the job and those that
// it names.
Bytes node_limit(const JobLimits& limits, const ScontrolRecord& job, const std::string& like_node,
                 std::size_t count, std::uint32_t cpus) {
    const auto model = std::ranges::find_if(limits.nodes, [&](const ScontrolRecord& node) {
        return node.word("NodeName") == like_node;
    });
    const auto required = node_names_in(job.word("ReqNodeList"));
    const auto excluded = node_names_in(job.word("ExcNodeList"));

    Bytes limit = Bytes::max();
    std::vector<Bytes> sizes;
    for (auto node = limits.nodes.begin(); node != limits.nodes.end(); ++node) {
        const Bytes size = mib(node->number("RealMemory").value_or(0)) -
                           mib(node->number("MemSpecLimit").value_or(0));
        const std::string name = node->word("NodeName");
        if (std::ranges::count(required, name) > 0) limit = std::min(limit, size);
        const bool usable =
            list_has(node->word("Partitions"), limits.partition.word("PartitionName")) &&
            !node->word("State").starts_with("FUTURE") && node->number("CPUTot") >= cpus &&
            std::ranges::count(excluded, name) == 0 &&
            (model == limits.nodes.end() || is_as_good(*node, *model, job));
        if (usable || node == model) sizes.push_back(size);
    }
    if (sizes.empty()) return {};
    std::ranges::sort(sizes, std::greater{});
    return std::min(limit, sizes[std::min(count, sizes.size()) - 1]);
}

// The job's own association, and then those of the accounts above it.
std::vector<const ScontrolRecord*> lineage_of(const JobLimits& limits, const ScontrolRecord& job) {
    const auto find = [&](const std::string& account, const std::string& user,
                          const std::string& partition) {
        const auto found = std::ranges::find_if(limits.associations, [&](const auto& entry) {
            return entry.word("Account") == account && entry.word("UserName") == user &&
                   entry.word("Partition") == partition;
        });
        return found != limits.associations.end() ? &*found : nullptr;
    };
    std::string account = job.word("Account");
    const auto* own = find(account, job.word("UserId"), limits.partition.word("PartitionName"));
    if (own == nullptr) own = find(account, job.word("UserId"), "");
    if (own == nullptr) return {};

    std::vector lineage{own};
    while (const auto* const above = find(account, "", "")) {
        if (std::ranges::count(lineage, above) > 0) break;
        lineage.push_back(above);
        const std::string parent = above->word("ParentAccount");  // "name(id)"
        account = parent.substr(0, parent.find('('));
    }
    return lineage;
}

// A limit that a QOS sets replaces the same limit of the associations. Slurm has already copied an
// account's maximums down to its users, but GrpTRES binds at each level.
Bytes accounting_limit(const JobLimits& limits, const ScontrolRecord& job, std::uint32_t nodes) {
    const auto lineage = lineage_of(limits, job);
    Bytes limit = Bytes::max();
    for (const std::string_view key :
         {"GrpTRES", "MaxTRESPJ", "MaxTRESPN", "MaxTRESPU", "MaxTRESPA"}) {
        const auto apply = [&](const ScontrolRecord& entry) {
            const auto size = memory_in_tres(entry.word(key));
            if (size) limit = std::min(limit, key == "MaxTRESPN" ? *size : *size / nodes);
            return size.has_value();
        };
        if (std::ranges::count_if(limits.qos, apply) > 0) continue;
        for (const ScontrolRecord* const association : lineage) {
            apply(*association);
            if (key != "GrpTRES") break;
        }
    }
    return limit;
}

bool enforces_limits(const Config& slurm_conf) {
    const std::string flags = lower_case(slurm_conf.value("AccountingStorageEnforce").value_or(""));
    return std::ranges::any_of(std::array{"limits", "safe", "all", "2"},
                               [&](const char* flag) { return list_has(flags, flag); });
}

}  // namespace

Bytes JobLimits::most_for_each(std::uint64_t units, const ScontrolRecord& job,
                               const std::string& like_node) const {
    const std::uint32_t count = std::max(1U, job.number("NumNodes").value_or(1));
    const std::uint32_t cpus = std::max(1U, job.number("NumCPUs").value_or(1) / count);
    const Bytes on_node =
        std::min({node_limit(*this, job, like_node, count, cpus), partition_limit(*this, cpus),
                  accounting_limit(*this, job, count)});
    return mib((on_node / units).count / mib(1).count);
}

// The job's owner can forge its fields, so none of them is a word of its own on a command line.
Result<JobLimits> read_limits(const ScontrolRecord& job, const Config& slurm_conf) {
    const auto partitions = scontrol_show("partition");
    if (!partitions) return fail(partitions.error());
    const std::string names = job.word("Partition");
    const auto partition = std::ranges::find_if(*partitions, [&](const ScontrolRecord& other) {
        return list_has(names, other.word("PartitionName"));
    });
    if (partition == partitions->end()) return fail("scontrol does not show partition " + names);
    auto nodes = scontrol_show("node");
    if (!nodes) return fail(nodes.error());

    JobLimits limits{slurm_conf, *partition, std::move(*nodes), {}, {}};
    if (!enforces_limits(slurm_conf)) return limits;
    const auto lines =
        scontrol({"--oneliner", "show", "assoc_mgr", "flags=assoc,qos", "users=" + user_of(job),
                  fmt::format("qos={},{}", job.word("QOS"), partition->word("QoS"))});
    if (!lines) return fail(lines.error());
    for (const std::string& line : *lines) {
        if (line.starts_with("QOS=")) limits.qos.emplace_back(line);
        if (line.starts_with("ClusterName=")) limits.associations.emplace_back(line);
    }
    return limits;
}

Result<std::vector<Bytes>> read_qos_minimums() {
    const auto lines =
        output_lines({{"sacctmgr", "--noheader", "--parsable2", "show", "qos", "format=MinTRES"}});
    if (!lines) return fail(lines.error());
    std::vector<Bytes> minimums;
    for (const std::string& line : *lines) {
        if (const auto size = memory_in_tres(line)) minimums.push_back(*size);
    }
    return minimums;
}

Bytes least_for_each(std::uint64_t units, Bytes request, const std::vector<Bytes>& qos_minimums) {
    units = std::max<std::uint64_t>(1, units);
    Bytes least;
    for (const Bytes minimum : qos_minimums) {
        const Bytes each = rounded_up(Bytes{(minimum.count + units - 1) / units}, mib(1));
        if (each <= request) keep_larger(least, each);
    }
    return least;
}

}  // namespace highwater
