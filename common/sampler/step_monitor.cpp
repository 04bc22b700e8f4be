#include "common/sampler/step_monitor.hpp"

#include <algorithm>

#include "common/record/trace.hpp"
#include "common/sampler/probe_user.hpp"
#include "common/sampler/step_sampler.hpp"

namespace highwater {
namespace {

// The sampler needs microseconds for these. The rest allows for a node that is overloaded.
constexpr Milliseconds launch_timeout = 5s;
constexpr Milliseconds last_reading_timeout = 5s;

// A fault that recurs at every sample would otherwise fill the log.
Log without_repeats(Log log) {
    struct Said {
        std::mutex mutex;
        std::vector<std::string> lines;
    };
    return [log = std::move(log), said = std::make_shared<Said>()](const std::string& line) {
        constexpr std::size_t most_lines = 8;
        std::unique_lock lock(said->mutex);
        auto& lines = said->lines;
        if (lines.size() == most_lines || std::ranges::find(lines, line) != lines.end()) return;
        lines.push_back(line);
        lock.unlock();
        log(line);
    };
}

}  // namespace

// What the sampler's thread owns. It can outlive the step, if that thread is stuck.
class StepMonitor::SamplerState {
public:
    std::optional<StepSampler> sampler;

    void publish() {
        auto snapshot = sampler ? sampler->new_snapshot() : nullptr;
        if (!snapshot) return;
        const std::lock_guard lock(mutex_);
        snapshot_.swap(snapshot);
    }

    [[nodiscard]] std::shared_ptr<const Snapshot> latest() const {
        const std::lock_guard lock(mutex_);
        return snapshot_;
    }

    Wakeup run_due_work() {
        if (!sampler) return {};
        const Wakeup wakeup = sampler->run_due_work();
        publish();
        return wakeup;
    }

private:
    mutable std::mutex mutex_;
    std::shared_ptr<const Snapshot> snapshot_;
};

struct StepMonitor::Step {
    explicit Step(StepSetup given)
        : setup(std::move(given)),
          helper(std::make_shared<HelperProgram>(setup.helper_path)),
          worker(
              "highwater", [own = state] { return own->run_due_work(); }, setup.log) {}

    bool call(std::function<void(StepSampler&)> work, Milliseconds timeout) {
        return worker.call(
            [own = state, work = std::move(work)] {
                if (own->sampler) work(*own->sampler);
                own->publish();
            },
            timeout);
    }

    void call_or_go_stale(std::function<void(StepSampler&)> work) {
        if (call(std::move(work), last_reading_timeout)) return;
        call([](StepSampler& sampler) { sampler.mark_stale(); }, 0ms);
        setup.log(
            "a last reading did not come in time, so this step's figures are stale; "
            "the node or the job is overloaded");
    }

    const StepSetup setup;
    const std::shared_ptr<const HelperProgram> helper;
    const std::shared_ptr<SamplerState> state = std::make_shared<SamplerState>();
    Worker worker;

    // Guarded by the monitor's mutex.
    std::vector<TaskIdentity> tasks;
    bool launched = false;
};

// Never destroyed: slurmstepd's threads may still call in while it exits.
StepMonitor& StepMonitor::of_this_step() {
    static auto* const monitor = new StepMonitor;
    return *monitor;
}

std::shared_ptr<StepMonitor::Step> StepMonitor::step() const {
    const std::lock_guard lock(mutex_);
    return step_;
}

bool StepMonitor::start(StepSetup setup) {
    const std::lock_guard lock(mutex_);
    if (users_++ > 0) return step_ != nullptr;
    if (exists(off_switch)) {
        dismiss_probe(setup.helper_path);
    } else {
        setup.log = without_repeats(std::move(setup.log));
        step_ = std::make_shared<Step>(std::move(setup));
    }
    return step_ != nullptr;
}

void StepMonitor::stop() {
    std::shared_ptr<Step> ending;  // outlasts the lock, since ending the thread can take a while
    const std::lock_guard lock(mutex_);
    if (users_ > 0 && --users_ == 0) ending.swap(step_);
}

void StepMonitor::add_task(TaskIdentity task) {
    const std::lock_guard lock(mutex_);
    if (!step_ || std::ranges::count(step_->tasks, task.pid, &TaskIdentity::pid) > 0) return;
    if (step_->launched) {
        step_->call([task](StepSampler& sampler) { sampler.adopt(task.pid); }, 0ms);
    } else {
        step_->tasks.push_back(task);
    }
}

void StepMonitor::launch() {
    std::unique_lock lock(mutex_);
    const auto step = step_;
    if (!step || step->tasks.empty() || std::exchange(step->launched, true)) return;
    auto begin = [state = step->state, setup = step->setup, helper = step->helper,
                  tasks = step->tasks] {
        state->sampler.emplace(setup, helper, tasks);
        state->publish();
    };
    lock.unlock();
    step->worker.call(std::move(begin), launch_timeout);
}

bool StepMonitor::refresh(bool with_processes, Milliseconds timeout) {
    const auto step = this->step();
    if (!step || step->worker.overdue()) return false;

    // The helper gets most of the time, and the rest is for publishing what there is.
    const auto deadline = with_processes ? Clock::now() + timeout * 3 / 4 : Clock::time_point{};
    return step->call([deadline](StepSampler& sampler) { sampler.refresh(deadline); }, timeout);
}

void StepMonitor::finish_task(std::uint32_t id) {
    if (const auto step = this->step()) {
        step->call_or_go_stale([id](StepSampler& sampler) { sampler.finish_task(id); });
    }
}

void StepMonitor::finish() {
    if (const auto step = this->step()) {
        step->call_or_go_stale([](StepSampler& sampler) { sampler.finish(); });
    }
}

std::shared_ptr<const Snapshot> StepMonitor::latest() const {
    const auto step = this->step();
    return step ? step->state->latest() : nullptr;
}

std::optional<std::uint32_t> StepMonitor::task_with(pid_t pid) const {
    const std::lock_guard lock(mutex_);
    if (!step_) return std::nullopt;
    const auto task = std::ranges::find(step_->tasks, pid, &TaskIdentity::pid);
    return task != step_->tasks.end() ? std::optional(task->id) : std::nullopt;
}

bool StepMonitor::launched() const {
    const std::lock_guard lock(mutex_);
    return step_ && step_->launched;
}

std::optional<Record> StepMonitor::record() {
    const auto step = this->step();
    if (!step) return std::nullopt;
    const auto record = std::make_shared<std::optional<Record>>();
    const auto take = [record](StepSampler& sampler) { *record = sampler.record(); };
    if (!step->call(take, last_reading_timeout)) return std::nullopt;
    return std::move(*record);
}

std::optional<std::string> StepMonitor::trace() {
    const auto step = this->step();
    const auto text = std::make_shared<std::optional<std::string>>();
    const auto take = [text](const StepSampler& sampler) {
        if (const Trace* trace = sampler.trace()) *text = to_json_lines(*trace);
    };
    if (!step || !step->call(take, last_reading_timeout)) return std::nullopt;
    return std::move(*text);
}

std::shared_ptr<const HelperProgram> StepMonitor::helper() const {
    const auto step = this->step();
    return step ? step->helper : nullptr;
}

const char* library_version() { return HIGHWATER_VERSION; }

}  // namespace highwater
