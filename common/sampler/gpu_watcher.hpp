// Our end of the process that watches a step's GPUs. Only finish() ever waits for it.
#pragma once

#include "common/sampler/gpu_messages.hpp"
#include "common/sampler/helper_process.hpp"

namespace highwater {

class GpuWatcher {
public:
    // `member` is any process of the step.
    GpuWatcher(GpuWatch watch, pid_t member, const HelperProcess::Launcher& launcher);

    // Takes the latest figures.
    void update();

    // Takes the last ones, and kills the process, which lets go of the driver.
    void finish();

    // Whether the driver, or the process, has failed to answer in time.
    [[nodiscard]] bool is_stale() const;

    [[nodiscard]] StepGpuUse step_use() const;

    // Call it once the record has its one step.
    void describe(Record& record) const;

private:
    std::vector<std::uint32_t> given_;
    std::optional<HelperProcess> process_;
    Clock::time_point started_ = Clock::now();
    std::optional<GpuFigures> figures_;
    bool overdue_ = false;
};

}  // namespace highwater
