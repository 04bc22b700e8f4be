#include "common/slurm/scontrol.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "common/base/program.hpp"
#include "common/base/text.hpp"

namespace highwater {

// A job's name is the only free text that comes before the keys that matter, so it is dropped.
ScontrolRecord::ScontrolRecord(std::string_view text) : text_(fmt::format("\n {}\n", text)) {
    if (const auto name = text_.find(" JobName="); name != std::string::npos) {
        text_.erase(name, text_.find('\n', name) - name);
    }
}

std::string ScontrolRecord::word(std::string_view key) const {
    const auto at = text_.find(fmt::format(" {}=", key));
    if (at == std::string::npos) return {};
    const auto start = at + key.size() + 2;
    const std::string value = text_.substr(start, text_.find_first_of(" \n", start) - start);
    return value == "(null)" ? "" : value;
}

std::string ScontrolRecord::line(std::string_view key) const {
    for (const std::string_view whole : split(text_, '\n')) {
        std::string_view value = trim(whole);
        if (take_until(value, '=') == key) return std::string(value);
    }
    return {};
}

std::optional<std::uint32_t> ScontrolRecord::number(std::string_view key) const {
    const std::string value = word(key);
    return parse_number<std::uint32_t>(value.substr(0, value.find('-')));
}

Result<std::vector<std::string>> scontrol(std::vector<std::string> words) {
    words.insert(words.begin(), {"scontrol", "--all"});  // hidden partitions too

    // Lists of tasks are to be printed whole, and times in seconds.
    return output_lines({std::move(words), 1min, {"SLURM_BITSTR_LEN=0", "SLURM_TIME_FORMAT=%s"}});
}

bool is_transient(const Error& error) {
    const std::string message = lower_case(error.message);
    const auto mentioned = [&](const char* words) {
        return message.find(words) != std::string::npos;
    };

    // scontrol gives only the text of an error. These cover all in slurm_errno.c that mean a lost,
    // cut or deferred answer, and the system's errors on a socket.
    constexpr std::array no_answer{"unable to contact",
                                   "timed out",
                                   "zero bytes",
                                   "standby",
                                   "communication",
                                   "connect",
                                   "temporarily",
                                   "unexpected message",
                                   "message send",
                                   "message receive",
                                   "message length",
                                   "header lengths",
                                   "socket",
                                   "file descriptor",
                                   "would block",
                                   "rate limit",
                                   "altered now",
                                   "protocol authentication",
                                   "credential expired",
                                   "broken pipe",
                                   "no route",
                                   "unreachable",
                                   "interrupted system call"};
    return error.code == ETIMEDOUT || std::ranges::any_of(no_answer, mentioned);
}

Result<std::vector<ScontrolRecord>> scontrol_show(const std::string& what,
                                                  const std::string& name) {
    auto lines = name.empty() ? scontrol({"show", what}) : scontrol({"show", what, name});
    if (!lines) return fail(lines.error());
    lines->emplace_back();
    std::vector<ScontrolRecord> all;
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

JobFacts facts_of(const ScontrolRecord& job) {
    JobFacts facts;
    facts.id = job.number("JobId").value_or(0);
    facts.restart_count = job.number("Restarts");
    facts.array_id = job.number("ArrayJobId");
    facts.array_task = job.number("ArrayTaskId");
    facts.het_leader = job.number("HetJobId");
    facts.het_offset = job.number("HetJobOffset");
    return facts;
}

std::string user_of(const ScontrolRecord& job) {
    const std::string owner = job.word("UserId");  // "name(uid)"
    return owner.substr(0, owner.find('('));
}

std::optional<MemoryOption> request_of(const ScontrolRecord& job, Per likely) {
    const std::string per_gpu = job.line("MemPerTres");  // "gres/gpu:100"
    std::optional<MemoryOption> first;
    for (const auto& [per, text] : {std::pair(Per::cpu, job.word("MinMemoryCPU")),
                                    {Per::node, job.word("MinMemoryNode")},
                                    {Per::gpu, per_gpu.substr(per_gpu.rfind(':') + 1)}}) {
        const auto size = parse_size(text);
        if (size > Bytes{} && (per == likely || !first)) first = MemoryOption{per, *size};
    }
    return first;
}

std::vector<std::string> request_update(const ScontrolRecord& job, const std::string& id,
                                        const MemoryOption& option) {
    const std::string mebibytes = std::to_string(option.size.count / mib(1).count);
    std::vector<std::string> words{"update", "JobId=" + id};
    if (option.per != Per::gpu) {
        words.push_back((option.per == Per::cpu ? "MinMemoryCPU=" : "MinMemoryNode=") + mebibytes);
        return words;
    }

    // Older releases write "gres:gpu", and refuse the size unless the GPUs are named again. The
    // job's own MemPerTres is no guide: if it comes from DefMemPerGPU, it has no prefix.
    std::string gpu = "gres/gpu";
    for (const char* key : gres_keys) {
        if (job.word(key).find("gres:") == std::string::npos) continue;
        gpu = "gres:gpu";
        words.push_back(fmt::format("{}={}", key, job.word(key)));
    }
    words.push_back(fmt::format("MemPerTres={}:{}", gpu, mebibytes));
    return words;
}

}  // namespace highwater
