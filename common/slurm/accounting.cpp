#include "common/slurm/accounting.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "common/base/program.hpp"
#include "common/base/text.hpp"
#include "common/slurm/job_id.hpp"
#include "common/slurm/sacct.hpp"

namespace highwater {
namespace {

using Text = std::string_view;
using Options = Sacct::Options;

// A SLUID is a number in Crockford's base 32.
constexpr Text sluid_digits = "0123456789abcdefghjkmnpqrstvwxyz";

// Above its ten lowest bits, a SLUID holds 42 of the time at which it was made, in milliseconds.
std::int64_t second_of_sluid(Text sluid) {
    std::uint64_t bits = 0;
    for (const char digit : lower_case(sluid.substr(1)))
        bits = bits << 5U | sluid_digits.find(digit);
    return static_cast<std::int64_t>((bits >> 10U & 0x3ff'ffff'ffffU) / 1000);
}

// One job on one cluster.
using JobKey = std::pair<std::string, std::uint32_t>;

class RunReader {
public:
    RunReader(const RunQuery& query, const SiteHabits& site,
              const std::function<void(JobRecord&&)>& take)
        : query_(query), site_(site), take_(take), unseen_(query.ids) {}

    Result<std::set<std::string>> read() {
        auto done = resolve_ids();
        if (!done) return fail(done.error());
        if (ids_.empty() && !query_.ids.empty()) return unseen_;

        Options chosen;
        if (!ids_.empty()) chosen.push_back(jobs_option(ids_));
        if (query_.names) chosen.push_back("--name=" + *query_.names);
        if (query_.user) chosen.push_back("--user=" + *query_.user);
        if (query_.since) {
            chosen.push_back("--starttime=" + *query_.since);
            done = read_straddling(chosen);
        }
        return done
            .and_then([&] {
                return read_runs(chosen,
                                 [&](const JobKey& job) { return !straddling_.contains(job); });
            })
            .map([&] { return unseen_; });
    }

private:
    struct Listed {
        JobKey job;
        std::uint32_t submitted = 0;
        std::string rest;
    };
    Result<> list_jobs(Text more_fields, const Options& options,
                       const std::function<void(const Listed&)>& take) const {
        const std::string fields = fmt::format("JobIDRaw,Submit,Cluster,{}", more_fields);
        return sacct_.list_jobs(fields, options, [&](const Sacct::Cells& cells) {
            const auto id = parse_number<std::uint32_t>(cells[0]);
            if (!id) return;
            take({{std::string(cells[2]), *id},
                  parse_number<std::uint32_t>(cells[1]).value_or(0),
                  joined({cells.begin() + 3, cells.end()}, " ")});
        });
    }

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
    // before. A requeued job keeps its owner and its name.
    Result<> find_reused_ids() {
        if (ids_.empty()) return {};
        std::set<std::uint32_t> numbers;
        for (const std::string& id : ids_)
            numbers.insert(JobId::parse(id).value_or(JobId{}).number);
        std::map<JobKey, std::pair<std::string, std::uint32_t>> owners;
        return list_jobs("UID,JobName", {jobs_option(ids_)}, [&](const Listed& row) {
            if (!numbers.contains(row.job.second)) return;
            auto& [owner, last_submitted] = owners.try_emplace(row.job, row.rest, 0).first->second;
            if (std::exchange(owner, row.rest) != row.rest) reused_after_[row.job] = last_submitted;
            last_submitted = row.submitted;
        });
    }

    // Only Slurm 26.05 can look a SLUID up, but from 24.11 sacct can print it.
    Result<> find_sluids(const std::map<std::string, std::string>& sluids) {
        if (sluids.empty()) return {};
        const std::int64_t now = wall_now().time_since_epoch() / 1s;
        std::int64_t first = now;
        for (const auto& [sluid, spelling] : sluids)
            first = std::min(first, second_of_sluid(sluid));
        constexpr std::int64_t clock_skew = 300;
        Options window{
            fmt::format("--starttime=now-{}seconds", std::min(now - 1, now - first + clock_skew))};
        if (query_.user) window.push_back("--user=" + *query_.user);
        return list_jobs("SLUID", window, [&](const Listed& row) {
            const auto found = sluids.find(lower_case(row.rest));
            if (found == sluids.end()) return;
            unseen_.erase(found->second);
            ids_.push_back(std::to_string(row.job.second));
            runs_by_sluid_.emplace(row.job, WallTime(1s * row.submitted));
        });
    }

    // sacct leaves out the steps that ended before --starttime, so the jobs that were running
    // then are asked for by id. With --state, sacct's window is that one second.
    Result<> read_straddling(Options chosen) {
        chosen.emplace_back("--state=R,CD,F,CA,TO,OOM,NF,PR,RQ,RS");
        auto done =
            list_jobs("State", chosen, [&](const Listed& row) { straddling_.insert(row.job); });
        std::set<std::uint32_t> numbers;
        for (const JobKey& job : straddling_) numbers.insert(job.second);
        for (auto next = numbers.begin(); done && next != numbers.end();) {
            std::set<std::uint32_t> batch;
            std::vector<std::string> ids;
            for (; next != numbers.end() && batch.size() < Sacct::most_ids; ++next) {
                batch.insert(*next);
                ids.push_back(std::to_string(*next));
            }
            Options options{jobs_option(ids)};
            if (query_.user) options.push_back("--user=" + *query_.user);
            done = read_runs(options, [&](const JobKey& job) {
                return batch.contains(job.second) && straddling_.contains(job);
            });
        }
        return done;
    }

    Result<> read_runs(const Options& options, const std::function<bool(const JobKey&)>& wanted) {
        return sacct_.read_jobs(options, [&](SacctJob&& job) {
            if (!wanted({job.cluster, job.facts.id}) || !was_asked_for(job)) return;
            if (job.running() && query_.with_running_steps &&
                query_.with_running_steps->names(job.facts))
                add_running_steps(job);
            take_(record_of(job, site_));
        });
    }

    bool was_asked_for(const SacctJob& job) {
        if (query_.ids.empty()) return true;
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
    const SiteHabits& site_;
    const std::function<void(JobRecord&&)>& take_;
    Sacct sacct_{query_.clusters, query_.time_limit};
    std::vector<std::string> ids_;
    std::set<std::string> unseen_;
    std::map<JobKey, std::uint32_t> reused_after_;
    std::multimap<JobKey, WallTime> runs_by_sluid_;
    std::set<JobKey> straddling_;
};

}  // namespace

Result<std::set<std::string>> for_each_run(const RunQuery& query, const SiteHabits& site,
                                           const std::function<void(JobRecord&&)>& take) {
    return RunReader(query, site, take).read();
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
