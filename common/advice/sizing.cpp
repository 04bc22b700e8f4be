#include "common/advice/sizing.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "common/advice/advice.hpp"
#include "common/advice/room.hpp"
#include "common/base/text.hpp"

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

// The adviser's figure before headroom and rounding, which the margin takes the place of. So it has
// room for slurmstepd and for mapped files.
Bytes bare_size(const JobRecord& run, const JobShape& shape) {
    Bytes size;
    for (const Record& node : run.nodes) {
        const auto least = node.least_request ? node.least_request : least_request_of(node);
        if (!least) continue;
        const bool per_cpu = node.job.requested_per_cpu && least->per_unit;
        const Bytes most =
            std::max(least->per_node, per_cpu ? *least->per_unit * shape.cpus_per_node() : Bytes{});
        keep_larger(size, scaled(most, 100.0 / (100 + node.headroom_percent)));
    }
    return size;
}

}  // namespace

std::string name_family(std::string_view name) {
    // slurmdbd compares names in any case, and stores a quote as a backtick.
    std::string plain = lower_case(trim(name));
    std::erase_if(plain,
                  [](char letter) { return letter == '"' || letter == '\'' || letter == '`'; });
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

std::optional<PastRun> past_run(const JobRecord& run, const JobShape& shape) {
    const auto advice = advise(run);
    if (!advice || run.running) return std::nullopt;

    // A kill hides the need, and doubtful figures do too. Then the advice stands in for it.
    const bool killed = advice->basis >= Basis::step_killed;
    const bool doubtful = advice->basis > Basis::upper_bound && !advice->is_minimum();
    return PastRun{name_family(run.facts().name.value_or("")), shape, run.facts().id,
                   killed || doubtful ? advice->mem : bare_size(run, shape), !advice->is_minimum()};
}

void PastRuns::add(PastRun run) {
    if (run.family.empty()) return;
    auto& runs = kinds_[{run.family, run.shape.nodes, run.shape.cpus}];

    // A job that was requeued and then completed has shown what it needs.
    if (run.completed) {
        std::erase_if(runs,
                      [&](const PastRun& old) { return !old.completed && old.job == run.job; });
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
    for (const PastRun& run : kind->second) {
        if (run.shape.tasks && shape.tasks && run.shape.tasks != shape.tasks) continue;
        keep_larger(sizing.largest, run.need);
        if (run.completed) needs.push_back(run.need);
    }
    sizing.runs = needs.size();
    if (needs.size() < fewest) return sizing;

    const auto median = needs.begin() + std::ssize(needs) / 2;
    std::ranges::nth_element(needs, median);
    const std::uint32_t units = request.per == Per::cpu ? shape.cpus_per_node() : 1;
    const Bytes on_node = with_margin(sizing.largest, *median, request.size * units, needs.size());
    const Bytes size = rounded_up(on_node / units, mib(1));

    // A small saving is not worth the risk of a kill.
    if (size <= scaled(request.size, 0.8)) sizing.option.size = size;
    return sizing;
}

std::vector<PastRun> PastRuns::all() const {
    std::vector<PastRun> all;
    for (const auto& [kind, runs] : kinds_) all.insert(all.end(), runs.begin(), runs.end());
    return all;
}

}  // namespace highwater
