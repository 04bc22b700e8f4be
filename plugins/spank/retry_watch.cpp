#include "plugins/spank/retry_watch.hpp"

#include <fmt/core.h>
#include <poll.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <climits>

#include "common/advice/suggestion.hpp"
#include "common/base/environment.hpp"
#include "common/base/orphan.hpp"
#include "common/base/text.hpp"
#include "common/kernel/slurm_cgroups.hpp"
#include "plugins/barrier.hpp"
#include "plugins/spank/retry.hpp"

namespace highwater {
namespace {

constexpr Milliseconds count_interval = 2s;

// Most programs end by themselves just after a kill, and may clean up. One that hangs does not.
constexpr Milliseconds grace_after_kill = 5s;

// Slurm records a timeout, and tells the job's dependants, before any node hears of it. So a job
// that was lowered is requeued just before its limit. No limit is shorter than a minute.
constexpr Milliseconds first_look_at_limit = 30s;
constexpr Milliseconds ahead_of_limit = 15s;
constexpr Milliseconds pause_if_limit_is_unknown = 30s;

constexpr Milliseconds output_patience = 10s;
constexpr Milliseconds retry_patience = longest_retry + 1min;

// Returns what the program reports, which is nothing if it had nothing to do.
Result<std::string> run_sizing(std::vector<std::string> arguments) {
    constexpr int report_descriptor = 3;
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) return fail_call("make a pipe for", HIGHWATER_SIZING);
    const Descriptor report(ends[0]);
    Descriptor its_end(ends[1]);
    const auto started = open_file(HIGHWATER_SIZING, O_PATH).and_then([&](const Descriptor& file) {
        return start_orphan(file, std::move(arguments), {{&its_end, report_descriptor}});
    });
    if (!started) return fail(started.error());
    its_end = {};

    pollfd answered{report.get(), POLLIN, 0};
    if (poll(&answered, 1, static_cast<int>(retry_patience.count())) != 1) {
        return fail("slurmctld has not answered");
    }
    pollfd closed{report.get(), 0, 0};
    poll(&closed, 1, static_cast<int>(output_patience.count()));
    std::array<char, PIPE_BUF> line{};
    const ssize_t length = read(report.get(), line.data(), line.size());
    return std::string(line.data(), static_cast<std::size_t>(std::max<ssize_t>(length, 0)));
}

// Zero if the sampler is switched off or stuck. The request is then doubled.
Bytes advised_size(const std::optional<Record>& record, Per form) {
    const auto advice = record ? advise_on_node(run_of(*record), record->policy) : std::nullopt;
    return advice && advice->option.per == form ? advice->option.size : Bytes{};
}

}  // namespace

class RetryWatch::State {
public:
    State(StepContext step, RetryPolicy policy, bool policy_may_be_in_comment,
          unsigned most_retries)
        : step_(std::move(step)),
          policy_(policy),
          policy_may_be_in_comment_(policy_may_be_in_comment),
          most_retries_(most_retries) {
        if (step_.is_batch() && is_lowered()) look_at_limit_ = Clock::now() + first_look_at_limit;
    }

    void find_cgroup(pid_t task) {
        const auto cgroups = CgroupFinder().step_of(task, step_.recording.step);
        if (!cgroups) return;
        cgroup_ = open_cgroup(cgroups->tasks);
        earlier_kills_ = cgroup_->oom_kills().value_or(0);
    }

    void count_kills() {
        if (!first_kill_ && cgroup_ && cgroup_->oom_kills() > earlier_kills_)
            first_kill_ = Clock::now();
    }

    Wakeup watch() {
        if (done_) return {};
        count_kills();
        if (!first_kill_ && is_out_of_time()) retry_if_called_for("out-of-time");
        if (!first_kill_) return {Clock::now() + count_interval};
        if (Clock::now() < *first_kill_ + grace_after_kill)
            return {*first_kill_ + grace_after_kill};
        retry_if_called_for();
        return {};
    }

    // `failure` is highwater-sizing's word for what else than a kill has gone wrong, if anything.
    void retry_if_called_for(const char* failure = nullptr) {
        const JobFacts& job = step_.recording.job;
        const MemoryOption asked = *job.option();
        const bool may_be_lowered = is_lowered() || policy_may_be_in_comment_;
        if (done_ || !(first_kill_ || (failure != nullptr && may_be_lowered))) return;
        done_ = true;

        const auto record = first_kill_ ? StepMonitor::of_this_step().record() : std::nullopt;
        if (hit_own_limit(record)) {
            must_explain_ = policy_.grows;
            return;
        }
        const auto report = run_sizing(
            {HIGHWATER_SIZING, "retry", std::to_string(job.id), std::to_string(step_.user.uid),
             std::to_string(step_.user.gid), job.node, job.name.value_or(""),
             first_kill_ ? "killed" : failure, option_text(asked), mem_option_text(*job.requested),
             mem_option_text(advised_size(record, asked.per)), policy_word(policy_),
             std::to_string(most_retries_), slurm_conf_});
        if (!report)
            log_for_admin(fmt::format("retrying job {}: {}", job.id, report.error().message));
        if (report && !report->empty()) log_for_admin(*report);
    }

    // True once, if the user should hear that more memory for the job would not have helped.
    bool must_explain() { return must_explain_.exchange(false); }

private:
    [[nodiscard]] bool is_lowered() const {
        return step_.recording.job.option()->size < policy_.before;
    }

    // slurmctld is asked again when the time has come, since a limit can be extended.
    bool is_out_of_time() {
        if (!look_at_limit_ || Clock::now() < *look_at_limit_) return false;
        const auto answer = run_sizing(
            {HIGHWATER_SIZING, "time-left", std::to_string(step_.recording.job.id), slurm_conf_});
        const auto left = parse_duration(answer.value_or(""));
        look_at_limit_ = Clock::now() + (left ? *left - ahead_of_limit : pause_if_limit_is_unknown);
        return left && *left <= ahead_of_limit;
    }

    // Whether the limit was one that the step's srun set below the job's.
    [[nodiscard]] bool hit_own_limit(const std::optional<Record>& record) const {
        const StepRequest& request = step_.recording.request;
        if (!request.own_option || request.share >= step_.recording.job.requested) return false;
        return !record || std::ranges::all_of(record->steps.front().usage.oom_victims,
                                              [](const OomVictim& victim) {
                                                  return victim.scope == OomScope::step;
                                              });
    }

    StepContext step_;
    RetryPolicy policy_;
    bool policy_may_be_in_comment_;
    unsigned most_retries_;
    std::string slurm_conf_ = environment("SLURM_CONF").value_or("");
    std::unique_ptr<Cgroup> cgroup_;
    std::uint64_t earlier_kills_ = 0;  // if the cgroup is left over from an earlier run
    std::optional<Clock::time_point> first_kill_;
    std::optional<Clock::time_point> look_at_limit_;
    bool done_ = false;
    std::atomic<bool> must_explain_ = false;
};

// "advise --apply" and the later components of a heterogeneous job have only the job's comment in
// which to leave a policy. No node is told of that, so slurmctld is asked if such a job goes wrong.
std::unique_ptr<RetryWatch> RetryWatch::start(spank_t spank, const StepContext& step,
                                              unsigned most_retries) {
    const JobFacts& job = step.recording.job;
    if (step.is_extern() || most_retries == 0) return nullptr;
    const RetryPolicy policy = take_retry_policy(spank, step);
    const bool may_be_in_comment = job.array_task || job.het_offset > 0U;
    if (!job.requested || !(policy.wanted() || may_be_in_comment)) return nullptr;
    return std::make_unique<RetryWatch>(
        step, std::make_shared<State>(step, policy, may_be_in_comment, most_retries));
}

RetryWatch::RetryWatch(const StepContext& step, std::shared_ptr<State> state)
    : state_(std::move(state)),
      worker_(
          "highwater-retry", [own = state_] { return own->watch(); }, log_for_admin),
      is_batch_(step.is_batch()),
      tasks_left_(step.local_tasks) {}

void RetryWatch::task_forked(spank_t spank) {
    if (std::exchange(forked_, true)) return;
    const pid_t task = item<pid_t>(spank, S_TASK_PID).value();
    worker_.call([own = state_, task] { own->find_cgroup(task); }, 5s);
}

// Until this returns, srun does not hear of the task's end. The batch step has until its exit hook,
// but on cgroup v1 its count of kills is gone by then.
void RetryWatch::task_exited(spank_t spank) {
    const bool failed = item<int>(spank, S_TASK_EXIT_STATUS).value_or(0) != 0;
    script_failed_ = is_batch_ && failed;
    if (--tasks_left_ > 0 && !failed) return;
    worker_.call(
        [own = state_, at_once = !is_batch_] {
            own->count_kills();
            if (at_once) own->retry_if_called_for();
        },
        retry_patience);
    if (state_->must_explain()) {
        slurm_spank_log(
            "highwater: this kill is not retried, as the limit was that of an srun's own memory "
            "option; raise that");
    }
}

void RetryWatch::step_ends() {
    const char* const failure = script_failed_ ? "failed" : nullptr;
    worker_.call([own = state_, failure] { own->retry_if_called_for(failure); }, retry_patience);
}

}  // namespace highwater
