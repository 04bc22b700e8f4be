#include "common/advice/sizing.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "common/advice/advice.hpp"
#include "common/base/text.hpp"
#include "common/facts/job_name.hpp"

namespace highwater {
namespace {

// Slurm's defaults, and scripts that are called the same whatever they do.
constexpr std::array<std::string_view, 18> anonymous_names{
    "wrap",   "sbatch", "srun",      "salloc",    "allocation",   "interactive",
    "stdin",  "sh",     "bash",      "zsh",       "csh",          "tcsh",
    "job.sh", "run.sh", "script.sh", "submit.sh", ".command.run", "(null)"};

// Snakemake's Slurm executor gives one to all the jobs of a workflow, whatever their rule.
bool ends_with_uuid(std::string_view name) {
    constexpr std::string_view form = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
    const auto fits = [](char wanted, char letter) {
        return wanted == '-' ? letter == '-'
                             : std::isxdigit(static_cast<unsigned char>(letter)) != 0;
    };
    return name.size() >= form.size() &&
           std::ranges::equal(form, name.substr(name.size() - form.size()), fits);
}

// The margin is wider the more the runs differ, the more the user has asked for, and the fewer runs
// there are. The request is the only evidence of what has yet to be seen.
Bytes with_margin(Bytes largest, Bytes median, Bytes request, std::size_t runs) {
    const Bytes for_spread = scaled(largest - median, 1 / std::sqrt(static_cast<double>(runs)));
    const Bytes for_doubt = (request - largest) / (2 * runs);
    return scaled(largest, 1.05) + mib(64) + for_spread + for_doubt;
}

// A program can fail for want of memory without being killed, if it looks at its limit. That shows
// only in a run with more that passed. The size then stays at what passed or, if other runs have
// done with as little, at twice what failed.
Bytes size_after_failure(const PastRun& failed, const std::deque<PastRun>& runs) {
    std::optional<Bytes> passed;
    bool passed_with_as_little = false;
    bool passed_when_run_again = false;
    for (const PastRun& run : runs) {
        if (!run.completed) continue;
        if (run.request <= failed.request) {
            passed_with_as_little = true;
            continue;
        }
        passed = std::min(run.request, passed.value_or(run.request));
        if (run.job == failed.job) passed_when_run_again = true;
    }
    if (!passed || (passed_with_as_little && !passed_when_run_again)) return {};
    return passed_with_as_little ? std::min(*passed, failed.request * 2) : *passed;
}

}  // namespace

std::string name_family(std::string_view name) {
    const std::string plain = as_stored(trim(name));
    if (std::ranges::count(anonymous_names, plain) > 0 || ends_with_uuid(plain)) return {};

    // Where the sample is set apart like this, the digits before it belong to the step's name.
    if (const auto tag = plain.find('('); tag != std::string::npos && tag > 0) {
        return plain.substr(0, tag + 1);
    }
    std::string family;
    for (const char letter : plain) {
        const bool digit = letter >= '0' && letter <= '9';
        if (!digit || !family.ends_with('#')) family += digit ? '#' : letter;
    }
    return family.find_first_not_of("#-_. ") == std::string::npos ? "" : family;
}

std::optional<PastRun> past_run(const Run& run, const JobShape& shape, Policy policy) {
    policy.headroom_percent = 0;  // the margin takes its place
    const auto advice = advise(run, policy);
    if (!advice || run.ending == RunEnding::running) return std::nullopt;

    PastRun past{name_family(run.job.name.value_or("")), shape, run.job.id, {}};
    const bool by_cpu = advice->option.per == Per::cpu;
    past.need = std::max(advice->least.per_node,
                         by_cpu ? *advice->least.per_unit * shape.cpus_per_node() : Bytes{});

    // A kill hides the need, and doubtful figures do too. Then the advice stands in for it.
    past.measured = run.measured() || advice->was_too_small;
    if (past.measured && (advice->was_too_small || advice->is_doubtful)) past.need = advice->mem;
    if (!past.measured) past.need = run.need.value_or(Need{}).estimate;

    past.idle = sat_flat_until_timeout(run, *advice);
    past.completed = !advice->is_minimum || past.idle;
    past.request = run.job.requested.value_or(Bytes{});
    past.failed = run.failed_without_kill();
    return past;
}

void PastRuns::add(PastRun run) {
    if (run.family.empty() || !run.measured) return;
    auto& runs = kinds_[{run.family, run.shape.nodes, run.shape.cpus}];

    // A job that was requeued and then completed has shown what it needs.
    if (run.completed) {
        std::erase_if(runs, [&](const PastRun& old) {
            return !old.completed && !old.failed && old.job == run.job;
        });
    }
    runs.push_back(std::move(run));
    if (runs.size() > latest) runs.pop_front();
}

Sizing PastRuns::size(const std::string& family, const JobShape& shape,
                      const MemoryOption& request) const {
    Sizing sizing{request, 0, {}};
    const auto kind = kinds_.find({family, shape.nodes, shape.cpus});
    if (kind == kinds_.end()) return sizing;

    std::vector<Bytes> needs;
    Bytes floor;
    bool any_idle = false;
    for (const PastRun& run : kind->second) {
        if (run.shape.tasks && shape.tasks && run.shape.tasks != shape.tasks) continue;
        keep_larger(sizing.largest, run.need);
        keep_larger(any_idle, run.idle);
        if (run.completed) needs.push_back(run.need);
        if (const Bytes least = run.failed ? size_after_failure(run, kind->second) : Bytes{};
            least > floor) {
            floor = least;
            sizing.failed_with = run.request;
        }
    }
    const std::uint32_t units = request.per == Per::cpu ? shape.cpus_per_node() : 1;
    sizing.runs = needs.size();
    sizing.too_small = sizing.largest > request.size * units;
    const bool few = needs.size() < fewest;
    if (needs.empty() || (few && any_idle)) return sizing;

    const auto median = needs.begin() + std::ssize(needs) / 2;
    std::ranges::nth_element(needs, median);
    const Bytes on_node =
        few ? sizing.largest * 3 + gib(1)
            : with_margin(sizing.largest, *median, request.size * units, needs.size());
    if (floor <= on_node) sizing.failed_with.reset();
    const Bytes size = rounded_up(std::max(on_node, floor) / units, mib(1));

    // A small saving is not worth the risk of a kill.
    if (size <= scaled(request.size, few ? 0.5 : 0.8)) sizing.option.size = size;
    return sizing;
}

std::vector<PastRun> PastRuns::all() const {
    std::vector<PastRun> all;
    for (const auto& [kind, runs] : kinds_) all.insert(all.end(), runs.begin(), runs.end());
    return all;
}

}  // namespace highwater
