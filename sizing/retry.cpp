#include "sizing/retry.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <thread>

#include "common/base/identity.hpp"
#include "common/base/program.hpp"
#include "common/slurm/file_pattern.hpp"
#include "common/slurm/job_id.hpp"
#include "common/slurm/job_limits.hpp"
#include "common/slurm/site.hpp"

namespace highwater {
namespace {

// Asks again for as long as slurmctld is down. The job cannot end without it either.
auto patiently(const auto& ask, Milliseconds patience = longest_retry) {
    const auto deadline = Clock::now() + patience;
    for (Milliseconds pause = 1s;; pause = std::min<Milliseconds>(pause * 2, 15s)) {
        auto answer = ask();
        if (answer || !is_transient(answer.error()) || Clock::now() > deadline) return answer;
        std::this_thread::sleep_for(pause);
    }
}

Result<ScontrolRecord> show_job(std::uint32_t id, Milliseconds patience = longest_retry) {
    const auto jobs = patiently([&] { return scontrol_show("job", std::to_string(id)); }, patience);
    if (!jobs) return fail(jobs.error());
    const auto found = std::ranges::find_if(
        *jobs, [&](const ScontrolRecord& job) { return job.number("JobId") == id; });
    if (found == jobs->end()) return fail("scontrol does not show the job");
    return *found;
}

// The id of an array's last task also stands for the whole array, so tasks go as "8_3".
std::string id_of(const ScontrolRecord& job) { return JobId::of(facts_of(job)).job_text(); }

bool has_timed_out(const ScontrolRecord& job) {
    return job.word("JobState") == "COMPLETING" && job.word("Reason") == "TimeLimit";
}

bool is_running(const ScontrolRecord& job) {
    return job.word("JobState") == "RUNNING" || job.word("JobState") == "SUSPENDED";
}

// With DefMemPerGPU, every job with GPUs shows a size for each, whether that applies or not, and
// Slurm 24.11 then shows no other. Such a job goes by what its node knows. If the default did
// apply, the node takes its share for a --mem, and an update of that overrides the default.
bool shows_request(const ScontrolRecord& job, const TroubledRun& run) {
    return job.line("MemPerTres").empty() || run.asked.per == Per::gpu;
}

// scontrol expands only some of the patterns in the names.
RunOutput output_of(const ScontrolRecord& component, const TroubledRun& run) {
    const JobFacts facts = facts_of(component);
    const ScontrolRecord job =
        facts.het_offset > 0U ? show_job(*facts.het_leader).value_or(component) : component;
    PatternValues values{facts_of(job), "batch", user_of(job), 0, 0};
    values.job.name = run.name;
    values.job.node = job.word("BatchHost");

    const std::string out = job.line("StdOut");
    const std::string err = job.line("StdErr").empty() ? out : job.line("StdErr");
    if (names_the_node(out) || names_the_node(err)) {
        for (const auto& node : scontrol_show("node").value_or(std::vector<ScontrolRecord>{})) {
            if (node.word("NodeName") != job.word("BatchHost")) continue;
            const std::string host = node.word("NodeHostName");
            values.job.node = host.substr(0, host.find('.'));
        }
    }
    const std::filesystem::path folder = job.line("WorkDir");
    return {folder / expand_pattern(out, values), folder / expand_pattern(err, values)};
}

Result<MemoryOption> next_request_of(const ScontrolRecord& job, const TroubledRun& run,
                                     const MemoryOption& asked, const RetryPolicy& policy) {
    const std::uint64_t units = asked.units_in(run.share);
    KilledRun killed{asked, {}, std::nullopt, job.number("Restarts").value_or(0)};
    killed.advised = rounded_up(run.advised * run.asked.units_in(run.share) / units, mib(1));
    if (policy.grows && asked.size >= policy.before) {
        const auto limits = patiently([&] { return read_limits(job, read_site().slurm_conf); });
        if (!limits) return fail(limits.error());
        killed.allowed = limits->most_for_each(units, job, run.node);
    }
    return next_request(policy, killed, run.most_retries);
}

// Returns false if the job was cancelled meanwhile, or another node came first. The job needs no
// hold: it cannot start before this step has ended, and the step waits for us.
Result<bool> requeue_with(const ScontrolRecord& job, const TroubledRun& run,
                          const MemoryOption& asked, const MemoryOption& option) {
    const JobFacts facts = facts_of(job);
    const auto is_raised = [&](const ScontrolRecord& now) {
        return request_of(now, asked.per).value_or(asked).size > asked.size;
    };
    const bool can_tell = shows_request(job, run);
    const auto says = [](const Error& error, const char* words) {
        return error.message.find(words) != std::string::npos;
    };

    // With "Incomplete", slurmctld leaves alone a job that is no longer running. So a cancel wins.
    std::vector<std::string> words{"requeue"};
    if (!has_timed_out(job)) words.emplace_back("Incomplete");
    words.push_back(facts.het_leader ? std::to_string(*facts.het_leader) : id_of(job));
    const auto requeued = patiently([&] { return scontrol(words); });
    if (!requeued && !says(requeued.error(), "pending")) return fail(requeued.error());

    const auto pending = show_job(facts.id);
    if (pending && has_timed_out(*pending) && !has_timed_out(job) &&
        pending->number("Restarts") == facts.restart_count) {
        return requeue_with(*pending, run, asked, option);  // It timed out while we were asking.
    }
    if (pending &&
        (pending->number("Restarts") == facts.restart_count || (can_tell && is_raised(*pending)))) {
        return false;
    }
    const auto updated =
        patiently([&] { return scontrol(request_update(job, id_of(job), option)); });
    if (!updated && says(updated.error(), "already finished")) return false;

    // A job_submit plugin can also refuse by changing the update. Another run would be in vain.
    const auto resized = show_job(facts.id);
    if (resized && can_tell ? is_raised(*resized) : updated.has_value()) return true;
    static_cast<void>(patiently([&] { return output_lines({{"scancel", id_of(job)}}); }));
    return fail(fmt::format("Slurm did not grant {}{}", option_text(option),
                            updated ? "" : ": " + updated.error().message));
}

}  // namespace

Outcome retry(const TroubledRun& run) {
    const auto trouble = [&](const Error& error) {
        return Outcome{fmt::format("cannot retry job {}: {}", run.id, error.message)};
    };

    // A job that has only its comment to tell has most likely asked for nothing.
    const auto job = show_job(run.id, run.policy.wanted() ? longest_retry : Milliseconds(2min));
    if (!job) return trouble(job.error());
    const RetryPolicy policy = policy_in(policy_word(run.policy) + " " + job->line("Comment"));
    const auto asked = shows_request(*job, run) ? request_of(*job, run.asked.per) : run.asked;
    if (!asked || !(is_running(*job) || has_timed_out(*job))) return {};
    const bool raised_already = asked->per == run.asked.per && asked->size > run.asked.size;
    const bool killed = run.trouble == Trouble::killed;
    const bool called_for = killed ? policy.wanted() : asked->size < policy.before;
    if (raised_already || !called_for) return {};

    const auto next = next_request_of(*job, run, *asked, policy);
    RunOutput output = output_of(*job, run);

    // Slurm exempts root's updates from its limits.
    const auto became = become_user(identity_with_groups(run.uid, run.gid));
    if (!became) return trouble(became.error());
    const auto requeued = next.and_then(
        [&](const MemoryOption& more) { return requeue_with(*job, run, *asked, more); });
    if (requeued && !*requeued) return {};

    if (requeued && !policy.appends) output.keep_as_run = job->number("Restarts").value_or(0) + 1;
    const bool timed_out = run.trouble == Trouble::out_of_time || has_timed_out(*job);
    const char* const failure = timed_out ? "timed out" : "failed";
    return {fmt::format("job {} on {} {} with {}, and {}", id_of(*job), run.node,
                        killed ? "ran out of memory" : failure, option_text(*asked),
                        requeued ? "will run again with " + option_text(*next)
                                 : "will not run again, as " + requeued.error().message),
            std::move(output)};
}

std::optional<std::chrono::seconds> time_left(std::uint32_t job) {
    const auto shown = show_job(job, 0s);
    const auto end = shown ? shown->number("EndTime") : std::nullopt;
    if (!end || shown->word("JobState") != "RUNNING") return std::nullopt;
    const auto left = WallTime(std::chrono::seconds(*end)) - wall_now();
    return std::max(0s, std::chrono::floor<std::chrono::seconds>(left));
}

}  // namespace highwater
