#include "common/slurm/ended_runs.hpp"

#include <fmt/chrono.h>

#include <algorithm>
#include <set>

#include "common/base/text.hpp"
#include "common/slurm/job_id.hpp"

namespace highwater {
namespace {

// slurmdbd builds each answer whole in its memory, so windows are sized to hold about this many.
constexpr std::uint64_t jobs_in_window = 20'000;

// Past MaxQueryTimeRange, or past the largest message that slurmdbd will send.
bool asked_too_much(const Error& error) {
    return error.message.find("Too wide") != std::string::npos ||
           error.message.find("exceeds size limit") != std::string::npos;
}

std::string utc_text(WallTime time) {
    return fmt::format("{:%FT%T}", fmt::gmtime(std::time_t{time.time_since_epoch() / 1s}));
}

// The jobs that ended in one window: each one's own number, and what to call it for sacct.
struct Window {
    Period period;
    std::vector<std::pair<std::uint32_t, std::string>> jobs;
};

// An id also brings the job's other runs, and any older job that had the same number.
Result<> read_batch(const Sacct& sacct, Sacct::Options options, const Window& window,
                    std::size_t first, const SacctParser::Handler& take) {
    std::set<std::uint32_t> numbers;
    std::vector<std::string> names;
    for (std::size_t at = first; at < window.jobs.size() && names.size() < Sacct::most_ids; ++at) {
        numbers.insert(window.jobs[at].first);
        names.push_back(window.jobs[at].second);
    }
    options.push_back(jobs_option(names));
    return sacct.read_jobs(options, [&](SacctJob&& job) {
        const bool ran = job.started && job.node_list != "None assigned";
        if (ran && window.period.contains(job.ended) && numbers.contains(job.facts.id)) {
            take(std::move(job));
        }
    });
}

}  // namespace

// This goes back in time. Going forward, windows would grow over the empty years before the oldest
// record, and the next would then take in everything at once.
Result<> list_in_windows(const EndedQuery& query, std::string_view fields,
                         const WindowHandler& take) {
    // A local time can be ambiguous, on the night when the clocks go back.
    const Sacct sacct(query.clusters, query.time_limit, {"TZ=UTC0"});
    std::chrono::seconds width = query.first_window;
    auto widest = std::chrono::seconds::max();
    for (WallTime end = query.period.to; end > query.period.from;) {
        const Period window{std::max(query.period.from, end - width), end};
        Sacct::Options options = query.filters;
        options.push_back("--starttime=" + utc_text(window.from));
        options.push_back("--endtime=" + utc_text(window.to));
        std::uint64_t jobs = 0;
        auto listed = sacct.list_jobs(fields, options, [&](const Sacct::Cells& cells) {
            ++jobs;
            take(window, cells);
        });
        if (!listed) {
            widest = width = (window.to - window.from) / 2s * 1s;
            if (!asked_too_much(listed.error()) || width == 0s) return listed;
            continue;
        }
        if (jobs < jobs_in_window / 2) width = std::min(width * 4, widest);
        if (jobs > jobs_in_window * 2) width = (width + 1s) / 2;
        end = window.from;
    }
    return {};
}

// sacct leaves out the steps that ended before a window began. So a window only lists its jobs,
// and those are then asked for by id.
Result<> for_each_ended_run(const EndedQuery& query, const SacctParser::Handler& take) {
    std::vector<Window> windows;
    std::uint64_t found = 0;
    const auto tell_progress = [&](std::uint64_t read) {
        if (query.progress) query.progress(read, found);
    };
    const auto add = [&](const Period& window, const Sacct::Cells& cells) {
        const auto number = parse_number<std::uint32_t>(cells[0]);
        const auto id = JobId::parse(cells[1]);
        const auto end = parse_number<std::uint32_t>(cells[2]);
        if (!number || !id || !end || !window.contains(WallTime(1s * *end))) return;
        if (windows.empty() || windows.back().period.from != window.from) {
            windows.push_back({window, {}});
            tell_progress(0);
        }
        // The number of an array's last task is the array's too, and would bring all of it.
        windows.back().jobs.emplace_back(*number, id->number == *number ? cells[1] : cells[0]);
        ++found;
    };
    EndedQuery ended = query;
    ended.filters.emplace_back("--state=CD,F,CA,TO,OOM,NF,PR,RQ,DL,BF");
    auto done = list_in_windows(ended, "JobIDRaw,JobID,End", add);

    const Sacct sacct(query.clusters, query.time_limit);
    for (std::uint64_t read = 0; done && !windows.empty(); windows.pop_back()) {
        auto& jobs = windows.back().jobs;
        std::ranges::sort(jobs);
        found -= jobs.size();
        jobs.erase(std::unique(jobs.begin(), jobs.end()), jobs.end());
        found += jobs.size();
        for (std::size_t first = 0; done && first < jobs.size(); first += Sacct::most_ids) {
            done = read_batch(sacct, query.filters, windows.back(), first, take);
            tell_progress(read += std::min(Sacct::most_ids, jobs.size() - first));
        }
    }
    return done;
}

}  // namespace highwater
