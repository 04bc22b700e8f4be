#include "common/slurm/scontrol.hpp"

#include <fmt/core.h>
#include <grp.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>

#include "common/base/program.hpp"
#include "common/base/text.hpp"

namespace highwater {
namespace {

// From a list such as "cpu=4,mem=500".
Bytes memory_in_tres(std::string_view list) {
    for (std::string_view value : split(list, ',')) {
        if (take_until(value, '=') == "mem") return parse_size(value).value_or(Bytes::max());
    }
    return Bytes::max();
}

// A partition's own limit, in either form, replaces the cluster's.
Bytes partition_limit(const Shown& partition, const Config& slurm_conf, std::uint32_t cpus) {
    Config cluster = slurm_conf;
    std::erase_if(cluster.lines, [](const ConfigLine& line) {
        return lower_case(line.words.front()).starts_with("partitionname=");
    });
    for (const auto& [text, times] : {std::pair(partition.word("MaxMemPerNode"), 1U),
                                      {partition.word("MaxMemPerCPU"), cpus},
                                      {cluster.value("MaxMemPerNode").value_or(""), 1U},
                                      {cluster.value("MaxMemPerCPU").value_or(""), cpus}}) {
        if (const auto size = parse_size(text); size > Bytes{}) return *size * times;
    }
    return Bytes::max();
}

// What the smallest of the `count` largest nodes has for jobs.
Result<Bytes> node_limit(const std::string& names, std::size_t count) {
    const auto nodes = scontrol_show("node", names);
    if (!nodes) return fail(nodes.error());
    std::vector<Bytes> sizes;
    sizes.reserve(nodes->size());
    for (const Shown& node : *nodes) {
        sizes.push_back(mib(node.number("RealMemory").value_or(0)) -
                        mib(node.number("MemSpecLimit").value_or(0)));
    }
    std::ranges::sort(sizes, std::greater{});
    return sizes.at(std::min(count, sizes.size()) - 1);
}

// The lowest of the limits of the job's association, its QOS and its partition's QOS. A site may
// have none of these, or keep them private.
Bytes account_limit(const Shown& job, const Shown& partition, std::uint32_t nodes) {
    const std::string owner = job.word("UserId");
    const std::string user = owner.substr(0, owner.find('('));
    std::vector<std::string> words{
        "--oneliner",    "show",
        "assoc_mgr",     "flags=assoc,qos",
        "users=" + user, fmt::format("qos={},{}", job.word("QOS"), partition.word("QoS"))};
    if (!job.word("Account").empty()) words.push_back("accounts=" + job.word("Account"));
    const auto lines = scontrol(std::move(words));
    Bytes limit = Bytes::max();
    for (const std::string& line : lines.value_or(std::vector<std::string>{})) {
        const Shown entry(line);
        if (!line.starts_with("QOS=") && entry.word("UserName") != owner) continue;
        limit = std::min({limit, memory_in_tres(entry.word("MaxTRESPN")),
                          memory_in_tres(entry.word("MaxTRESPJ")) / nodes});
    }
    return limit;
}

}  // namespace

// A job's name is the only free text that comes before the keys that matter, so it is dropped.
Shown::Shown(std::string_view text) : text_(fmt::format("\n {}\n", text)) {
    if (const auto name = text_.find(" JobName="); name != std::string::npos) {
        text_.erase(name, text_.find('\n', name) - name);
    }
}

std::string Shown::word(std::string_view key) const {
    const auto at = text_.find(fmt::format(" {}=", key));
    if (at == std::string::npos) return {};
    const auto start = at + key.size() + 2;
    const std::string value = text_.substr(start, text_.find_first_of(" \n", start) - start);
    return value == "(null)" ? "" : value;
}

std::string Shown::line(std::string_view key) const {
    for (const std::string_view whole : split(text_, '\n')) {
        std::string_view value = trim(whole);
        if (take_until(value, '=') == key) return std::string(value);
    }
    return {};
}

std::optional<std::uint32_t> Shown::number(std::string_view key) const {
    const std::string value = word(key);
    return parse_number<std::uint32_t>(value.substr(0, value.find('-')));
}

Result<std::vector<std::string>> scontrol(std::vector<std::string> words) {
    words.insert(words.begin(), "scontrol");
    return output_lines({std::move(words), 1min, {"SLURM_BITSTR_LEN=0"}});  // all of a task list
}

Result<std::vector<Shown>> scontrol_show(const std::string& what, const std::string& name) {
    auto lines = scontrol({"show", what, name});
    if (!lines) return fail(lines.error());
    lines->emplace_back();
    std::vector<Shown> all;
    std::string text;
    for (const std::string& line : *lines) {
        if (!line.empty()) {
            text += line + "\n";
        } else if (!text.empty()) {
            all.emplace_back(std::exchange(text, {}));
        }
    }
    if (all.empty()) return fail(fmt::format("scontrol shows no {} {}", what, name));
    return all;
}

JobFacts facts_of(const Shown& job) {
    JobFacts facts;
    facts.id = job.number("JobId").value_or(0);
    facts.restart_count = job.number("Restarts");
    facts.array_id = job.number("ArrayJobId");
    facts.array_task = job.number("ArrayTaskId");
    facts.het_leader = job.number("HetJobId");
    facts.het_offset = job.number("HetJobOffset");
    return facts;
}

std::optional<MemoryOption> request_of(const Shown& job) {
    const std::string per_gpu = job.line("MemPerTres");  // "gres/gpu:100"
    for (const auto& [per, text] : {std::pair(Per::gpu, per_gpu.substr(per_gpu.rfind(':') + 1)),
                                    {Per::cpu, job.word("MinMemoryCPU")},
                                    {Per::node, job.word("MinMemoryNode")}}) {
        if (const auto size = parse_size(text); size > Bytes{}) return MemoryOption{per, *size};
    }
    return std::nullopt;
}

std::string request_update(const Shown& job, const MemoryOption& option) {
    const std::string per_gpu = job.line("MemPerTres");
    std::string start = "MemPerTres=" + per_gpu.substr(0, per_gpu.rfind(':') + 1);
    if (option.per != Per::gpu) start = option.per == Per::cpu ? "MinMemoryCPU=" : "MinMemoryNode=";
    return start + std::to_string(option.size.count / mib(1).count);
}

Result<Bytes> most_on_node(const Shown& job, std::uint32_t nodes, const std::string& like_node,
                           const Config& slurm_conf) {
    const std::string names = job.word("Partition");
    const auto partitions = scontrol_show("partition", names.substr(0, names.find(',')));
    if (!partitions) return fail(partitions.error());
    const Shown& partition = partitions->front();

    const bool choosy = std::ranges::any_of(
        std::vector{"Features", "ReqNodeList", "ExcNodeList", "Reservation", "TresPerJob",
                    "TresPerNode", "TresPerSocket", "TresPerTask"},
        [&](const char* key) { return !job.word(key).empty(); });
    const std::uint32_t cpus =
        job.number("NumCPUs").value_or(1) / std::max(1U, job.number("NumNodes").value_or(1));
    return node_limit(choosy ? like_node : partition.word("Nodes"), nodes).map([&](Bytes size) {
        return std::min({size, partition_limit(partition, slurm_conf, std::max(1U, cpus)),
                         account_limit(job, partition, nodes)});
    });
}

// The real group differs from the effective one, which keeps the user from attaching a debugger to
// what this process starts. On a node, that would be a way out of the job's cgroup.
Result<> become_owner(uid_t uid, gid_t gid) {
    constexpr gid_t nogroup = 65534;
    if (geteuid() == uid) return {};
    const passwd* const user = getpwuid(uid);
    const int grouped = user != nullptr ? initgroups(user->pw_name, gid) : setgroups(0, nullptr);
    if (grouped != 0 || setresgid(nogroup, gid, gid) != 0 || setresuid(uid, uid, uid) != 0) {
        return fail_call("become", "the job's owner");
    }
    return {};
}

}  // namespace highwater
