// Asks slurmctld about a job that it still holds, and changes the job's memory.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/record/record.hpp"
#include "common/slurm/config.hpp"

namespace highwater {

// One job, partition or node, as "scontrol show" prints it. scontrol escapes nothing, so a job's
// owner can forge any of this: act on it only with that user's rights.
class Shown {
public:
    explicit Shown(std::string_view text);

    // The value, up to a space. Empty if the key is missing, or its value is "(null)".
    [[nodiscard]] std::string word(std::string_view key) const;

    // For a key that has a line to itself, such as Comment.
    [[nodiscard]] std::string line(std::string_view key) const;

    // Of a range, its start.
    [[nodiscard]] std::optional<std::uint32_t> number(std::string_view key) const;

private:
    std::string text_;
};

// A job's id brings all the tasks of its array, or all its components, if it is the first's id.
Result<std::vector<Shown>> scontrol_show(const std::string& what, const std::string& name);

// Runs "scontrol WORDS".
Result<std::vector<std::string>> scontrol(std::vector<std::string> words);

// The ids, and the count of restarts.
JobFacts facts_of(const Shown& job);

// Missing if the job has asked for all of each node's memory.
std::optional<MemoryOption> request_of(const Shown& job);

// The word for "scontrol update" that gives the job this request.
std::string request_update(const Shown& job, const MemoryOption& option);

// The most memory on each node with which the job could still start, and keep its CPUs. `like_node`
// is a node that suits it, and stands for all such nodes if the job cannot take just any.
Result<Bytes> most_on_node(const Shown& job, std::uint32_t nodes, const std::string& like_node,
                           const Config& slurm_conf);

// Gives up root for good, since Slurm exempts root's updates from its limits.
Result<> become_owner(uid_t uid, gid_t gid);

}  // namespace highwater
