#include "common/slurm/accounting.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "common/base/program.hpp"
#include "common/base/text.hpp"
#include "common/slurm/ended_runs.hpp"

namespace highwater {
namespace {

using Text = std::string_view;
using Options = Sacct::Options;

// A SLUID is a number in Crockford's base 32.
constexpr Text sluid_digits = "0123456789abcdefghjkmnpqrstvwxyz";

// Above its ten lowest bits, a SLUID holds 42 of the time at which it was made, in milliseconds.
WallTime time_of_sluid(Text sluid) {
    std::uint64_t bits = 0;
    for (const char digit : lower_case(sluid.substr(1)))
        bits = bits << 5U | sluid_digits.find(digit);
    return WallTime(1s * static_cast<std::int64_t>((bits >> 10U & 0x3ff'ffff'ffffU) / 1000));
}

// One job on one cluster.
using JobKey = std::pair<std::string, std::uint32_t>;

class RunReader {
public:
    RunReader(const RunQuery& query, const SacctParser::Handler& take)
        : query_(query), take_(take), unseen_(query.ids) {
        if (query.user) filters_.push_back("--user=" + *query.user);
    }

    Result<std::set<std::string>> read() {
        const auto resolved = resolve_ids();
        if (!resolved) return fail(resolved.error());
        if (ids_.empty()) return unseen_;

        Options options = filters_;
        options.push_back(jobs_option(ids_));
        const auto take = [&](SacctJob&& job) {
            if (!was_asked_for(job)) return;
            const auto& live = query_.with_running_steps;
            if (job.running() && live && live->names(job.facts)) add_running_steps(job);
            take_(std::move(job));
        };
        return sacct_.read_jobs(options, take).map([&] { return unseen_; });
    }

private:
    // A job's own row: `fields`, and then more.
    struct Listed {
        static constexpr Text fields = "JobIDRaw,Submit,Cluster,";

        JobKey job;
        std::uint32_t submitted;
        std::vector<std::string> rest;

        explicit Listed(const Sacct::Cells& cells)
            : job(cells[2], parse_number<std::uint32_t>(cells[0]).value_or(0)),
              submitted(parse_number<std::uint32_t>(cells[1]).value_or(0)),
              rest(cells.begin() + 3, cells.end()) {}
    };

    Result<> resolve_ids() {
        std::map<std::string, std::string> sluids;  // by their spelling in lower case
        for (const std::string& id : query_.ids) {
            if (is_sluid(id)) {
                sluids[lower_case(id)] = id;
            } else {
                ids_.push_back(id);
            }
        }
        return find_reused_ids().and_then([&] { return find_sluids(sluids); });
    }

    // Slurm's ids wrap around, and --duplicates also brings the unrelated jobs that had an id
    // before. Those have another owner or name. But a job that was requeued can be renamed, and
    // until slurmdbd has heard of a run's start, it calls that run "allocation".
    Result<> find_reused_ids() {
        if (ids_.empty()) return {};
        std::set<std::uint32_t> numbers;
        for (const std::string& id : ids_)
            numbers.insert(JobId::parse(id).value_or(JobId{}).number);
        std::map<JobKey, Listed> latest;
        const std::string fields = std::string(Listed::fields) + "State,UID,JobName";
        return sacct_.list_jobs(fields, {jobs_option(ids_)}, [&](const Sacct::Cells& cells) {
            const Listed row(cells);
            if (!numbers.contains(row.job.second)) return;
            const Listed before =
                std::exchange(latest.try_emplace(row.job, row).first->second, row);
            const bool goes_on = before.rest.front() == "REQUEUED" ||
                                 before.rest.front() == "RESIZING" ||
                                 row.rest.back() == "allocation";
            if (!goes_on && !std::equal(row.rest.begin() + 1, row.rest.end(),
                                        before.rest.begin() + 1, before.rest.end())) {
                reused_after_[row.job] = before.submitted;
            }
        });
    }

    // Only Slurm 26.05 can look a SLUID up, but from 24.11 sacct can print it.
    Result<> find_sluids(const std::map<std::string, std::string>& sluids) {
        if (sluids.empty()) return {};
        const WallTime now = std::chrono::ceil<std::chrono::seconds>(wall_now());
        WallTime first = now;
        for (const auto& [sluid, spelling] : sluids) first = std::min(first, time_of_sluid(sluid));
        constexpr Milliseconds clock_skew = 5min;
        const EndedQuery query{{std::max(first - clock_skew, WallTime(1s)), now},
                               filters_,
                               query_.clusters,
                               query_.time_limit};
        const std::string fields = std::string(Listed::fields) + "SLUID";
        return list_in_windows(query, fields, [&](const Period&, const Sacct::Cells& cells) {
            const Listed row(cells);
            const auto found = sluids.find(lower_case(row.rest.front()));
            if (found == sluids.end()) return;
            unseen_.erase(found->second);
            ids_.push_back(std::to_string(row.job.second));
            runs_by_sluid_.emplace(row.job, WallTime(1s * row.submitted));
        });
    }

    bool was_asked_for(const SacctJob& job) {
        const JobId id = JobId::of(job.facts);
        const auto reused = reused_after_.find({job.cluster, id.number});
        if (reused != reused_after_.end() && job.submitted <= WallTime(1s * reused->second)) {
            return false;
        }
        bool by_number = false;
        for (const auto& text :
             {id.job_text(), std::to_string(id.number), std::to_string(job.facts.id)}) {
            by_number = by_number || query_.ids.contains(text);
            unseen_.erase(text);
        }
        if (by_number || runs_by_sluid_.empty()) return true;

        // A resize gives a run another SLUID, and another time of submission.
        const auto [first, last] = runs_by_sluid_.equal_range({job.cluster, job.facts.id});
        return std::any_of(first, last, [&](const auto& run) {
            return run.second == job.submitted ||
                   (run.second > job.submitted && (!job.ended || run.second < job.ended));
        });
    }

    // The nodes answer only the job's owner and operators. For others these steps stay unknown.
    void add_running_steps(SacctJob& job) const {
        if (query_.clusters) return;  // sstat knows only the local cluster
        const Program sstat{{"sstat", "--noheader", "--parsable2", "--noconvert", "--allsteps",
                             "--format=JobID,TRESUsageInMax,TRESUsageInMaxNode,TRESUsageOutMax",
                             fmt::format("--jobs={}", job.facts.id)},
                            query_.time_limit};
        static_cast<void>(for_each_line(sstat, [&](Text line) {
            // For an array's own id, sstat lists the steps of all its tasks.
            const auto id = JobId::parse(take_until(line, '|'));
            if (!id || !id->names(job.facts)) return;
            const auto step = std::ranges::find(job.steps, id->step, &SacctStep::id);
            if (step == job.steps.end() || !step->running()) return;

            // sstat's total is of the present values, not of the peaks, so it bounds nothing.
            const Text in_max = take_until(line, '|');
            const Text in_max_node = take_until(line, '|');
            step->figures = parse_running_figures(in_max, in_max_node, line);
        }));
    }

    const RunQuery& query_;
    const SacctParser::Handler& take_;
    Options filters_;
    Sacct sacct_{query_.clusters, query_.time_limit};
    std::vector<std::string> ids_;
    std::set<std::string> unseen_;
    std::map<JobKey, std::uint32_t> reused_after_;
    std::multimap<JobKey, WallTime> runs_by_sluid_;
};

}  // namespace

Result<std::set<std::string>> for_each_run(const RunQuery& query,
                                           const SacctParser::Handler& take) {
    return RunReader(query, take).read();
}

bool is_sluid(Text text) {
    constexpr std::size_t length = 14;
    const std::string lower = lower_case(text);
    return lower.size() == length && lower[0] == 's' &&
           lower.find_first_not_of(sluid_digits, 1) == std::string::npos;
}

Error no_such_job(Text id) {
    return {fmt::format(
        "Slurm's accounting has no job {} that you may see; check the id with sacct", id)};
}

}  // namespace highwater
