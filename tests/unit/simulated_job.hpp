// A one-process job in miniature, which counts as the kernel does and tells a StepModel.
#pragma once

#include "common/model/step_model.hpp"

namespace simulated {

using namespace highwater;

enum class Counter { none, lifetime, restartable };

struct Kernel {
    Counter peak = Counter::lifetime;
    bool probe = false;
    bool exit_records = true;
};

// Sizes are in MiB.
class Job {
public:
    static constexpr pid_t pid = 100;

    explicit Job(Kernel kernel, std::uint64_t limit = 100'000)
        : kernel_(kernel), limit_(mib(limit)), model_({{}, {}, {}, {}, {{pid}}, {}}) {}

    Job& touch(std::uint64_t size) {
        memory_.faults += mib(size).count / pages(1).count;
        resident_ += mib(size);
        keep_larger(marks_.peak, resident_);
        return charge(memory_.held.anonymous, mib(size));
    }
    Job& free(std::uint64_t size) {
        release(memory_.held.anonymous, mib(size));
        resident_ = memory_.held.anonymous + memory_.lazily_freed;
        return *this;
    }
    Job& spike(std::uint64_t size) { return touch(size).free(size); }
    Job& write(std::uint64_t size) { return charge(memory_.held.cache, mib(size)); }
    Job& remove(std::uint64_t size) {
        memory_.held.cache = memory_.held.cache - mib(size);
        return *this;
    }
    Job& fill_tmpfs_and_empty_it(std::uint64_t size) {
        marks_.unbacked += mib(size);
        return fallocate_briefly(size);
    }
    Job& fallocate_briefly(std::uint64_t size) {
        charge(memory_.held.shared, mib(size));
        return release(memory_.held.shared, mib(size));
    }
    Job& exec() {
        release(memory_.held.anonymous, memory_.held.anonymous);
        marks_.peak = resident_ = {};
        return *this;
    }
    Job& free_lazily(std::uint64_t size) {
        release(memory_.held.anonymous, mib(size));
        memory_.held.cache += mib(size);
        memory_.lazily_freed += mib(size);
        probe_.lazily_freed += mib(size);
        return *this;
    }
    Job& reuse(std::uint64_t size) {
        reused_ += mib(size);
        return charge(memory_.held.anonymous, {});
    }

    Job& unmap_lazily_freed() {
        release(memory_.held.cache, std::exchange(memory_.lazily_freed, {}));
        resident_ = memory_.held.anonymous;
        reused_ = {};
        return *this;
    }

    // Children that hold this much each, all at one time, and exit.
    Job& run_tools(int count, std::uint64_t size) {
        const Bytes all = mib(size) * static_cast<std::uint64_t>(count);
        memory_.faults += all.count / pages(1).count;
        charge(memory_.held.anonymous, all);
        while (count-- > 0) exits_.push_back({{++last_pid_, "tool", mib(size), {}, {}}, pid});
        return release(memory_.held.anonymous, all);
    }
    Job& has_steps(std::uint32_t count) {
        model_.add(StepdSample{time_, count, {}});
        return *this;
    }
    Job& other_step_faults(std::uint64_t size) {
        faults_in_other_step_ += mib(size).count / pages(1).count;
        return *this;
    }
    Job& earlier_step_left_tmpfs(std::uint64_t size) {
        shared_in_other_step_ = mib(size);
        return *this;
    }
    Job& neighbour_exits(std::uint64_t size) {
        exits_.push_back({{++last_pid_, "other", mib(size), {}, mib(size)}, pid - 1});
        return *this;
    }

    Job& detach_probe() {
        kernel_.probe = false;
        return *this;
    }
    Job& without_pss() {
        reads_pss_ = false;
        return *this;
    }
    Job& blind_probe() {
        blind_ = true;
        return *this;
    }

    // A sample of the cgroup, and then a scan of the process.
    Job& sample() { return read_cgroups(0).scan(); }

    // The job's cgroup is read after the step's, and the process touches and frees so much in
    // between.
    Job& read_cgroups(std::uint64_t touched_between, std::uint64_t freed_between = 0) {
        memory_.charged = charged();
        memory_.huge_faults = 0;
        memory_.evicted = evicted_;
        if (kernel_.peak != Counter::none) memory_.peak = peak_;
        if (kernel_.peak == Counter::restartable) memory_.recent_peak = recent_peak_;
        recent_peak_ = charged();

        CgroupSample sample;
        sample.time = time_ += 2s;
        sample.step = {memory_, std::nullopt};
        if (kernel_.probe && !model_.probe_was_wrong()) sample.step->probe = probe_;
        probe_.peaks.reset();
        listening_ = kernel_.exit_records && !sample.step->probe;
        if (auto exits = std::exchange(exits_, {}); listening_) sample.exits = std::move(exits);

        touch(touched_between);
        if (freed_between > 0) free(freed_between);
        memory_.charged = charged();
        if (kernel_.peak != Counter::none) memory_.peak = peak_;
        sample.job = {memory_, sample.step->probe};
        sample.job->memory.faults += faults_in_other_step_;
        sample.job->memory.held.shared += shared_in_other_step_;
        sample.job->memory.charged += shared_in_other_step_;
        if (memory_.peak) sample.job->memory.peak = peak_ + shared_in_other_step_;
        sample.job->memory.recent_peak.reset();  // no step restarts the job's counter
        if (!sample.step->probe && model_.leaves_faults_to_other_steps(sample)) {
            sample.step_again = memory_;
        }
        model_.add(sample);
        return *this;
    }

    Job& scan() {
        TaskProcesses task{0, {}, memory_.held.anonymous + reused_, memory_.lazily_freed - reused_};
        if (!reads_pss_) task.anonymous.reset();
        if (listening_) task.marks = {marks_};
        model_.add(ProcessSample{{}, {task}, std::nullopt, {}});
        return *this;
    }

    [[nodiscard]] const StepModel& model() const { return model_; }
    [[nodiscard]] Need need() const { return model_.step().value().need; }
    [[nodiscard]] Bytes truth() const { return truth_; }

private:
    [[nodiscard]] Bytes charged() const { return memory_.held.need() + memory_.held.cache; }

    Job& charge(Bytes& kind, Bytes size) {
        kind += size;
        const Bytes evicted = charged() - limit_;
        evicted_ += evicted;
        memory_.held.cache = memory_.held.cache - evicted;
        keep_larger(peak_, charged());
        keep_larger(recent_peak_, charged());
        keep_larger(truth_, memory_.held.need() + reused_);
        return *this;
    }

    Job& release(Bytes& kind, Bytes size) {
        if (!blind_) {
            ProbePeaks& peaks = probe_.peaks ? *probe_.peaks : probe_.peaks.emplace();
            keep_larger(peaks.held, memory_.held.need());
            keep_larger(peaks.uncached, memory_.held.need());
            keep_larger(peaks.charged, charged());
            keep_larger(peaks.process, resident_);
        }
        kind = kind - size;
        return *this;
    }

    Kernel kernel_;
    Bytes limit_;
    StepModel model_;
    Clock::time_point time_;

    MemoryReading memory_;
    ProbeReading probe_;
    ProcessMarks marks_{pid, "job", {}, {}, {}};
    std::vector<ExitRecord> exits_;
    pid_t last_pid_ = pid;
    std::uint64_t faults_in_other_step_ = 0;
    Bytes shared_in_other_step_;
    Bytes resident_, reused_, evicted_, peak_, recent_peak_, truth_;
    bool listening_ = false;
    bool blind_ = false;
    bool reads_pss_ = true;
};

}  // namespace simulated
