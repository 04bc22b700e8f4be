#include "cli/jobs/found_job.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "cli/jobs/archived.hpp"
#include "cli/node/site.hpp"
#include "cli/shell/terminal.hpp"
#include "common/base/program.hpp"
#include "common/slurm/accounting.hpp"
#include "common/slurm/ranges.hpp"
#include "common/slurm/sacct_gpus.hpp"

namespace highwater::cli {
namespace {

Error has_not_started(const JobId& id) {
    return {fmt::format("job {} has not started; ask again once it has", id.job_text())};
}

// The tasks of an array that have yet to start have no rows of their own in accounting.
bool is_pending_task(const JobId& id) {
    if (!id.array_task) return false;
    const auto lines = output_lines(
        {{"squeue", "--noheader", "--array", "--format=%i", "--jobs=" + id.job_text()}, 10s});
    return lines && std::ranges::count(*lines, id.job_text()) > 0;
}

Error has_no_step(const JobId& id, const std::optional<SacctJob>& rows, std::size_t family) {
    if (!rows && family == 0) {
        return is_pending_task(id) ? has_not_started(id) : no_such_job(id.job_text());
    }
    if (family > 1) {
        return {fmt::format("job {0} has not run a step; for its array use 'highwater advise {1}'",
                            id.job_text(), id.number)};
    }
    if (!rows || !rows->ended) return has_not_started(id);
    return {fmt::format("job {} was {} before it ran a step, so it used no memory; check its id",
                        id.job_text(), rows->state)};
}

class JobFinder {
public:
    JobFinder(JobId id, const JobSearch& search) : id_(std::move(id)), search_(search) {
        if (search.for_program && search.from.empty()) sources_.distrust_others_history();
    }

    [[nodiscard]] Result<FoundJob> find() {
        const std::string& from = search_.from;
        if (from == "accounting") return in_accounting();
        if (from == "history") return in_history(in_accounting());
        if (!from.empty() && from != "node")
            return in_records(find_in_archive(from, id_), Origin::file, from);

        const std::string dir = state_folder(search_.dir);
        auto here = find_on_node(dir, id_);
        if (from == "node") {
            if (!here) return fail(here.error());
            if (*here) return on_node(std::move(**here));
            return fail(Error{
                fmt::format("job {} has no record in {}; try its own node, or leave --from out",
                            id_.job_text(), dir),
                ESRCH});
        }
        // Another user's record is private, but accounting may tell of the job all the same.
        if (!here && here.error().code != EACCES) return fail(here.error());
        auto found = std::move(here).value_or(std::nullopt);

        // A step that is not in the record may have run on another node.
        if (found && !id_.step.empty() && found->record.step(id_.step) == nullptr) found.reset();
        if (!found || !(search_.for_program || tells_all(found->record)))
            return from_afar(in_accounting(), std::move(found));

        // A killed run may have been followed by one on another node.
        if (!search_.for_program && !found->live && found->record.usage.oom_kills > 0U) {
            if (auto job = in_accounting(); job && job->earlier_runs > 0)
                return from_afar(std::move(job), std::nullopt);
        }
        return on_node(std::move(*found));
    }

private:
    // A node knows only itself, one run, and one task of an array.
    [[nodiscard]] bool tells_all(const Record& record) const {
        return record.job.node_count <= 1U && record.job.restart_count <= 0U &&
               !names_array(record.job);
    }

    // sbatch prints the array's id, which is also the id of its last task.
    [[nodiscard]] bool names_array(const JobFacts& job) const {
        return !id_.array_task && job.array_id == id_.number;
    }

    [[nodiscard]] FoundJob on_node(FoundRecord found) const {
        FoundJob job = job_from_records({std::move(found.record)}, Origin::node, found.path, site_);
        if (found.live) {
            job.run.ending = RunEnding::running;
            auto& allocation = job.run.allocation;  // its checkpoint can be half a minute old
            if (allocation.started) allocation.elapsed = wall_now() - *allocation.started;
        }
        job.advice = advise(job.run, job.policy);
        return job;
    }

    [[nodiscard]] Result<FoundJob> from_afar(Result<FoundJob> job,
                                             std::optional<FoundRecord> here) {
        if (!here || !here->live) {
            auto whole = in_history(job);
            const bool has_step =
                whole && (id_.step.empty() || whole->run.step(id_.step) != nullptr);
            if (has_step && (whole->unrecorded == 0 || !job || job->run.from_history)) return whole;
            const int trouble = whole ? ESRCH : whole.error().code;
            if (job && trouble != ESRCH && trouble != EPERM) complain(whole.error().message);
        }
        if (!here) return job;
        if (!job) {
            complain(job.error().message);
            return on_node(std::move(*here));
        }
        if (job->run.allocation.nodes > 1) {
            job->this_node = std::move(here->record);
            return job;
        }
        FoundJob node = on_node(std::move(*here));

        // A run stays on its node until the Epilog, but accounting hears of its end before that.
        const auto& ended = job->run.allocation.ended;
        const bool has_ended = ended && ended >= node.run.allocation.started && job->run.whole;
        if (node.run.ending == RunEnding::running && !has_ended) {
            job->run = std::move(node.run);
            job->advice = node.advice;
        }
        job->nodes = std::move(node.nodes);
        job->origin = Origin::node;
        job->path = node.path;
        return job;
    }

    [[nodiscard]] Result<FoundJob> in_accounting() {
        FoundJob job{.run = {}, .policy = policy_of(site_)};
        Series own_runs;
        Series array;
        std::set<std::uint32_t> family;
        std::optional<SacctJob> without_steps;
        const auto take = [&](SacctJob&& rows) {
            family.insert(rows.facts.id);
            if (!id_.names(rows.facts) && !names_array(rows.facts)) return;
            RecordedNodes history;
            Run run = chosen_run(rows, history);
            const auto advice = advise(run, job.policy);
            if (names_array(rows.facts)) array.add(run, advice);
            if (!id_.names(rows.facts)) return;
            if (rows.steps.empty()) {
                without_steps = std::move(rows);
                return;
            }
            if (job.rows) ++job.earlier_runs;
            if (job.rows && job.run.kills.any()) ++job.earlier_kills;
            own_runs.add(run, advice);
            job.run = std::move(run);
            job.advice = advice;
            job.rows = std::move(rows);
            history_ = std::move(history);
        };
        const RunQuery query{
            .ids = {id_.job_text()}, .time_limit = search_.timeout, .with_running_steps = id_};
        if (const auto asked = for_each_run(query, take); !asked) return fail(asked.error());
        if (!job.rows) return fail(has_no_step(id_, without_steps, family.size()));

        job.family = family.size();
        if (job.family > 1 && names_array(job.run.job)) job.array = std::move(array);
        const auto highest = own_runs.advice();
        if (highest && job.earlier_runs > 0 && job.run.ending != RunEnding::running) {
            job.advice = highest->advice;
        }
        return job;
    }

    // From the source that was asked for. Any records from the history are left in `history`.
    [[nodiscard]] Run chosen_run(const SacctJob& rows, RecordedNodes& history) const {
        if (search_.from.empty()) return sources_.best(rows, &history);
        if (search_.from == "history") {
            history = RecordedNodes(sources_.in_history(rows).value_or(std::vector<Record>{}));
        }
        if (history.working.empty()) return run_of(rows);
        Run run = run_of(history.working, rows);
        run.from_history = true;
        return run;
    }

    // Accounting says whose job it is, and where and when it ran. Without it, all your own days are
    // searched.
    [[nodiscard]] Result<FoundJob> in_history(Result<FoundJob> job) {
        const std::string& history = site_.settings.history;
        if (!job) return in_records(find_in_own_history(history, id_), Origin::history, history);

        if (history_.working.empty()) {
            auto nodes = sources_.in_history(*job->rows);
            if (!nodes) return fail(nodes.error());
            history_ = RecordedNodes(std::move(*nodes));
        }
        if (history_.working.empty()) return fail(not_in_history(history, id_.job_text()));
        job->unrecorded = rise(history_.count, job->run.allocation.nodes);
        job->nodes = std::exchange(history_.working, {});
        job->origin = Origin::history;
        job->path = history;
        return job;
    }

    [[nodiscard]] Result<FoundJob> in_records(Result<std::vector<Record>> nodes, Origin origin,
                                              const std::string& path) const {
        return std::move(nodes).map([&](std::vector<Record>&& records) {
            return job_from_records(std::move(records), origin, path, site_);
        });
    }

    JobId id_;
    const JobSearch& search_;
    const Site& site_ = this_site();
    RunSources sources_{site_, search_.dir};
    RecordedNodes history_;  // of the run that in_accounting() found, if it read them
};

}  // namespace

RunGpus FoundJob::gpus() const {
    return rows && run.gpus.cards.empty() ? gpus_of(nodes, *rows) : run.gpus;
}

FoundJob job_from_records(std::vector<Record> nodes, Origin origin, std::string path,
                          const Site& site) {
    const std::size_t recorded = nodes.size();
    if (recorded > 1) drop_idle_nodes(nodes);
    FoundJob job{run_of(nodes), origin, std::move(path), std::move(nodes)};
    job.run.from_history = origin == Origin::history;

    Allocation& allocation = job.run.allocation;
    keep_larger(allocation.nodes, static_cast<std::uint32_t>(recorded));
    job.unrecorded = rise(recorded, allocation.nodes);
    std::vector<std::string> names;
    names.reserve(job.nodes.size());
    for (const Record& node : job.nodes) names.push_back(node.job.node);
    allocation.node_list = fold_ranges(names);

    job.policy = policy_of(site, job.nodes.front().policy);
    job.advice = advise(job.run, job.policy);
    return job;
}

Result<FoundJob> find_job(const Target& target, const JobSearch& search) {
    if (target.id) return JobFinder(*target.id, search).find();
    if (!search.from.empty()) return fail("--from is for a job id, not a file; leave it out");
    return read_record_file(target.file).map([](FoundRecord&& found) {
        FoundJob job =
            job_from_records({std::move(found.record)}, Origin::file, found.path, this_site());
        if (found.accounted) {
            job.run = std::move(*found.accounted);
            job.advice = advise(job.run, job.policy);
        }
        return job;
    });
}

}  // namespace highwater::cli
