// Joins the readers of a step's cgroups to its model: reads what the model asks for, and tells it.
#pragma once

#include "common/kernel/step_reader.hpp"
#include "common/kernel/taskstats.hpp"
#include "common/model/step_model.hpp"
#include "common/sampler/memory_source.hpp"
#include "common/sampler/probe_user.hpp"

namespace highwater {

class CgroupSampler {
public:
    // The last two must outlive it.
    CgroupSampler(StepReader reader, const StepSetup& setup, const std::vector<StepTask>& tasks);

    // Reads the step and the job, and the tasks if the step has changed enough to be worth it.
    void sample() { take_sample(std::nullopt, false); }
    void sample_every_task() { take_sample(std::nullopt, true); }

    void finish_task(std::size_t index);
    void finish();
    void add_scan(const ScanReply& reply, bool with_pss);
    void read_stepds();

    // The cgroup that holds this task and no other. Null if there is none.
    [[nodiscard]] const CgroupReader* cgroup_of(std::size_t task) const;
    CgroupReader* cgroup_of(std::size_t task);

    // Without the probe, processes' own peaks are evidence too.
    [[nodiscard]] bool wants_marks() const { return exits_.has_value(); }

    StepReader& reader() { return reader_; }
    [[nodiscard]] const StepReader& reader() const { return reader_; }
    [[nodiscard]] const StepModel& model() const { return model_; }
    [[nodiscard]] const Trace* trace() const { return tracing_ ? &trace_ : nullptr; }

private:
    void take_sample(std::optional<std::size_t> ending_task, bool every_task);
    void read_task(std::size_t index, CgroupSample& sample);
    std::optional<std::vector<ExitRecord>> take_exits();
    bool check_on_probe(bool from_the_start);
    void listen_for_exits();
    void observe(Observation observation);
    void observe_ending(std::optional<std::uint32_t> task, const CgroupReader& cgroup);

    const std::vector<StepTask>& tasks_;
    StepReader reader_;
    ProbeUser probe_;
    Trace trace_;  // its start is always set
    bool tracing_;
    StepModel model_;

    std::optional<ExitListener> exits_;
    bool asked_for_exits_ = false;
    bool heard_all_exits_ = true;  // since the last sample
};

}  // namespace highwater
