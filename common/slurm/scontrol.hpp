// Asks slurmctld about a job that it still holds, and changes the job's memory.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/result.hpp"
#include "common/record/record.hpp"

namespace highwater {

// One job, partition or node, as "scontrol show" prints it. scontrol escapes nothing, so a job's
// owner can forge any of this: act on it only with that user's rights.
class ScontrolRecord {
public:
    explicit ScontrolRecord(std::string_view text);

    // The value, up to a space. Empty if the key is missing, or its value is "(null)".
    [[nodiscard]] std::string word(std::string_view key) const;

    // For a key that has a line to itself, such as Comment.
    [[nodiscard]] std::string line(std::string_view key) const;

    // Of a range, its start.
    [[nodiscard]] std::optional<std::uint32_t> number(std::string_view key) const;

private:
    std::string text_;
};

// The keys under which a job asks for GPUs and other generic resources.
inline constexpr std::array<const char*, 4> gres_keys{"TresPerJob", "TresPerNode", "TresPerSocket",
                                                      "TresPerTask"};

// Without a name, all of that kind. A job's id brings all the tasks of its array, or all its
// components, if it is the first's id.
Result<std::vector<ScontrolRecord>> scontrol_show(const std::string& what,
                                                  const std::string& name = "");

// Runs "scontrol WORDS".
Result<std::vector<std::string>> scontrol(std::vector<std::string> words);

// Whether slurmctld gave no answer, so that asking again may succeed.
bool is_transient(const Error& error);

// The ids, and the count of restarts.
JobFacts facts_of(const ScontrolRecord& job);

// The name of the job's owner.
std::string user_of(const ScontrolRecord& job);

// Missing if the job has asked for all of each node's memory. A job with GPUs can show two sizes,
// of which one is a default that does not apply, and then the form `likely` is taken.
std::optional<MemoryOption> request_of(const ScontrolRecord& job, Per likely);

// The words for scontrol that give this request to `id`, which is the job or tasks like it.
std::vector<std::string> request_update(const ScontrolRecord& job, const std::string& id,
                                        const MemoryOption& option);

}  // namespace highwater
