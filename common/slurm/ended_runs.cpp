#include "common/slurm/ended_runs.hpp"

#include <fmt/chrono.h>

#include <algorithm>
#include <map>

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

// sacct leaves out the steps that ended before a window began. So a window only lists its jobs,
// and those are then asked for by id.
class EndedRunReader {
public:
    EndedRunReader(const EndedQuery& query, const SacctParser::Handler& take)
        : query_(query), take_(take) {}

    Result<> read() {
        auto done = plan_windows();
        while (done && !windows_.empty()) {
            const Period oldest = windows_.back();
            windows_.pop_back();
            done = read_window(oldest);
        }
        return done;
    }

private:
    // By each job's own number: what to call it for sacct.
    using Ids = std::map<std::uint32_t, std::string>;

    // This goes back in time. Going forward, windows would grow over the empty years before the
    // oldest record, and the next would then take in everything at once.
    Result<> plan_windows() {
        std::chrono::seconds width = 1h;
        auto widest = std::chrono::seconds::max();
        for (WallTime end = query_.period.to; end > query_.period.from;) {
            const Period window{std::max(query_.period.from, end - width), end};
            const auto ids = list(window);
            if (!ids) {
                widest = width = (window.to - window.from) / 2s * 1s;
                if (!asked_too_much(ids.error()) || width == 0s) return fail(ids.error());
                continue;
            }
            if (!ids->empty()) windows_.push_back(window);
            found_ += ids->size();
            tell_progress();
            if (ids->size() < jobs_in_window / 2) width = std::min(width * 4, widest);
            if (ids->size() > jobs_in_window * 2) width = (width + 1s) / 2;
            end = window.from;
        }
        return {};
    }

    Result<Ids> list(const Period& window) const {
        Sacct::Options options = query_.filters;
        options.insert(options.end(), {"--state=CD,F,CA,TO,OOM,NF,PR,RQ,DL,BF",
                                       "--starttime=" + utc_text(window.from),
                                       "--endtime=" + utc_text(window.to)});
        Ids ids;
        const auto add = [&](const Sacct::Cells& cells) {
            const auto number = parse_number<std::uint32_t>(cells[0]);
            const auto id = JobId::parse(cells[1]);
            const auto end = parse_number<std::uint32_t>(cells[2]);
            if (!number || !id || !end || !window.contains(WallTime(1s * *end))) return;

            // The number of an array's last task is the array's too, and would bring all of it.
            ids.try_emplace(*number, id->number == *number ? cells[1] : cells[0]);
        };
        return sacct_.list_jobs("JobIDRaw,JobID,End", options, add).map([&] {
            return std::move(ids);
        });
    }

    // sacct ends a window at the present, so the newest may have grown too wide since it was
    // planned.
    Result<> read_window(const Period& window) {
        auto ids = list(window);
        if (!ids) {
            const WallTime middle = window.from + (window.to - window.from) / 2s * 1s;
            if (!asked_too_much(ids.error()) || middle == window.from) return fail(ids.error());
            windows_.push_back({middle, window.to});
            windows_.push_back({window.from, middle});
            return {};
        }
        Result<> done;
        while (done && !ids->empty()) {
            Ids batch;
            while (!ids->empty() && batch.size() < Sacct::most_ids) {
                batch.insert(batch.end(), ids->extract(ids->begin()));
            }
            done = read_batch(batch, window);
        }
        return done;
    }

    // An id also brings the job's other runs, and any older job that had the same number.
    Result<> read_batch(const Ids& batch, const Period& window) {
        std::vector<std::string> names;
        names.reserve(batch.size());
        for (const auto& [number, name] : batch) names.push_back(name);
        Sacct::Options options = query_.filters;
        options.push_back(jobs_option(names));
        auto done = sacct_.read_jobs(options, [&](SacctJob&& job) {
            const bool ran = job.started && job.node_list != "None assigned";
            if (ran && window.contains(job.ended) && batch.contains(job.facts.id)) {
                take_(std::move(job));
            }
        });
        read_ += batch.size();
        tell_progress();
        return done;
    }

    void tell_progress() const {
        if (query_.progress) query_.progress(read_, std::max(read_, found_));
    }

    const EndedQuery& query_;
    const SacctParser::Handler& take_;

    // A local time can be ambiguous, on the night when the clocks go back.
    Sacct sacct_{query_.clusters, query_.time_limit, {"TZ=UTC0"}};
    std::vector<Period> windows_;  // that are yet to be read, with the oldest last
    std::uint64_t found_ = 0;
    std::uint64_t read_ = 0;
};

}  // namespace

Result<> for_each_ended_run(const EndedQuery& query, const SacctParser::Handler& take) {
    return EndedRunReader(query, take).read();
}

}  // namespace highwater
