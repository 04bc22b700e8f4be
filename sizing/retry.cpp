#include "sizing/retry.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "common/advice/suggestion.hpp"
#include "common/base/program.hpp"
#include "common/slurm/file_pattern.hpp"
#include "common/slurm/job_id.hpp"
#include "common/slurm/scontrol.hpp"
#include "common/slurm/site.hpp"
#include "common/store/state_folder.hpp"

namespace highwater {
namespace {

Result<Shown> show_job(std::uint32_t id) {
    const auto jobs = scontrol_show("job", std::to_string(id));
    if (!jobs) return fail(jobs.error());
    const auto found =
        std::ranges::find_if(*jobs, [&](const Shown& job) { return job.number("JobId") == id; });
    if (found == jobs->end()) return fail("scontrol does not show the job");
    return *found;
}

// What %N stands for in the name of a job's output.
std::string host_name_of(const std::string& node) {
    const auto shown = scontrol_show("node", node);
    const std::string host = shown ? shown->front().word("NodeHostName") : node;
    return host.substr(0, host.find('.'));
}

// During the Epilog every job is COMPLETING, and only the reason tells how it ended. One that has
// succeeded or was cancelled has none. Slurm 22.05 gives the last of these for a signal.
bool has_failed(const Shown& job) {
    const std::string reason = job.word("Reason");
    return reason == "OutOfMemory" || reason == "NonZeroExitCode" ||
           reason.starts_with("RaisedSignal") || reason == "JobLaunchFailure";
}

// One run of a job that has failed, as its node and slurmctld see it.
class FailedRun {
public:
    FailedRun(const EndedJob& ended, const Record& record, Shown job, MemoryOption asked)
        : ended_(ended), record_(record), job_(std::move(job)), asked_(asked) {}

    // The id of an array's last task also stands for the whole array, so tasks go as "8_3".
    [[nodiscard]] std::string id() const { return JobId::of(facts_).job_text(); }

    [[nodiscard]] Result<MemoryOption> next(const RetryPolicy& policy,
                                            const std::optional<Advice>& advice) const {
        if (advice && advice->reason == Reason::step_killed) {
            return fail("the limit was that of an srun's own memory option; raise that");
        }
        KilledRun run{asked_, {}, std::nullopt, facts_.restart_count.value_or(0)};
        if (advice && advice->option.per == asked_.per) run.advised = advice->option.size;
        if (policy.grows) {
            const auto most = most_on_node(job_, record_.job.node_count.value_or(1), ended_.node,
                                           read_site().slurm_conf);
            if (!most) return fail(most.error());
            const auto units = asked_.units_in(record_.job.requested.value_or(asked_.size));
            run.allowed = mib((*most / units).count / mib(1).count);
        }
        return next_request(policy, run, ended_.most_retries);
    }

    // The job needs no hold meanwhile. It cannot start before this Epilog has ended, and Slurm then
    // makes it wait for its old credential to expire. Returns false if another node came first.
    [[nodiscard]] Result<bool> requeue_with(const MemoryOption& option) const {
        const auto requeued =
            scontrol({"requeue", facts_.het_leader ? std::to_string(*facts_.het_leader) : id()});
        if (!requeued) {
            if (requeued.error().message.find("pending") != std::string::npos) return false;
            return fail(requeued.error());
        }
        const auto updated = scontrol({"update", "JobId=" + id(), request_update(job_, option)});

        // A job_submit plugin can also refuse by changing the update. Another run would be in vain.
        const auto now = show_job(facts_.id);
        if (now ? request_of(*now).value_or(asked_).size > asked_.size : updated.has_value()) {
            return true;
        }
        static_cast<void>(output_lines({{"scancel", id()}}));
        return fail(fmt::format("Slurm did not grant {}{}", option_text(option),
                                updated ? "" : ": " + updated.error().message));
    }

    // scontrol expands only some of the patterns in the name.
    [[nodiscard]] std::string output_file(std::string_view key) const {
        const auto leader = facts_.het_offset > 0U ? show_job(*facts_.het_leader) : job_;
        const Shown& job = leader ? *leader : job_;
        PatternValues values{facts_of(job), "batch", "", 0, 0};
        values.job.name = record_.job.name;
        values.user = job.word("UserId").substr(0, job.word("UserId").find('('));
        const std::string name = job.line(key).empty() ? job.line("StdOut") : job.line(key);
        if (names_the_node(name)) values.job.node = host_name_of(job.word("BatchHost"));
        return std::filesystem::path(job.line("WorkDir")) / expand_pattern(name, values);
    }

    // For a job whose next run will start its output afresh.
    void copy_output() const {
        for (const std::string& file : {output_file("StdOut"), output_file("StdErr")}) {
            std::error_code ignored;
            std::filesystem::copy_file(
                file, fmt::format("{}.run-{}", file, facts_.restart_count.value_or(0) + 1),
                std::filesystem::copy_options::overwrite_existing, ignored);
        }
    }

private:
    const EndedJob& ended_;
    const Record& record_;
    Shown job_;
    MemoryOption asked_;
    JobFacts facts_ = facts_of(job_);
};

// A job that we lowered also gets its request back if it failed just short of a kill, or if the
// record that would tell is missing.
bool may_call_for_retry(const Record& record, const std::optional<Advice>& advice, bool lowered) {
    if (!advice) return lowered && record.job.id == 0;
    return advice->reason == Reason::at_limit ? lowered : advice->was_too_small;
}

}  // namespace

std::string retry(const EndedJob& ended) {
    const Record record = read_ended_job(ended.dir, ended.id).value_or(Record{});
    const auto advice = advise_on_node(run_of(record), record.policy);
    if (!may_call_for_retry(record, advice, ended.policy.before.has_value())) return {};

    const auto job =
        become_owner(ended.uid, ended.gid).and_then([&] { return show_job(ended.id); });
    if (!job) return fmt::format("cannot retry job {}: {}", ended.id, job.error().message);
    const RetryPolicy policy = policy_in(policy_word(ended.policy) + " " + job->line("Comment"));
    const auto asked = request_of(*job);
    const bool requeued_already = job->number("Restarts") > record.job.restart_count.value_or(~0U);
    if (!policy.wanted() || !asked || !has_failed(*job) || requeued_already ||
        (!advice && job->word("Reason") != "OutOfMemory")) {
        return {};
    }

    const FailedRun run(ended, record, *job, *asked);
    const auto next = run.next(policy, advice);
    const auto requeued = next.and_then([&](const auto& more) { return run.requeue_with(more); });
    if (requeued && !*requeued) return {};

    std::string line = fmt::format("job {} on {} ran out of memory with {}, and {}", run.id(),
                                   ended.node, option_text(*asked),
                                   requeued ? "will run again with " + option_text(*next)
                                            : "will not run again, as " + requeued.error().message);
    const std::string file = run.output_file("StdErr");
    if (const auto output = open_file(file, O_WRONLY | O_APPEND | O_NONBLOCK | O_NOCTTY)) {
        static_cast<void>(write_all(output->get(), "highwater: " + line + "\n", file));
    }
    if (requeued && !policy.appends) run.copy_output();
    return line;
}

}  // namespace highwater
