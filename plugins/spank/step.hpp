// The SPANK plugin's part in one step: starts the sampler, tells the user, and saves the record.
#pragma once

#include "common/render/report.hpp"
#include "common/sampler/step_monitor.hpp"
#include "plugins/spank/job_identity.hpp"
#include "plugins/spank/job_output.hpp"
#include "plugins/spank/options.hpp"
#include "plugins/spank/step_context.hpp"
#include "plugins/spank/time_limit.hpp"

namespace highwater {

class Step {
public:
    Step(spank_t spank, Settings settings, UserOptions options);
    Step(const Step&) = delete;
    Step& operator=(const Step&) = delete;
    ~Step() { monitor_.stop(); }

    [[nodiscard]] const StepContext& context() const { return context_; }

    void note_working_folder(spank_t spank);
    void prepare_task(spank_t spank) const;
    void task_forked(spank_t spank);
    void task_exited(spank_t spank);
    void exit();

private:
    void report_end();
    [[nodiscard]] bool matters(const Record& record) const;
    void save(bool want_job);
    void save_trace() const;
    void explain_kills(const Record& record);
    void write_report_file(const Record& record) const;

    StepContext context_;
    Settings settings_;
    UserOptions options_;
    StepMonitor& monitor_ = StepMonitor::of_this_step();
    pid_t stepd_ = getpid();  // under contain_spank, some hooks run in a child
    bool active_ = false;
    bool batch_step_reports_ = false;
    bool only_if_it_matters_ = false;  // the report comes from the site's report=wasteful
    std::optional<BatchRestartCount> restart_count_;
    TimeLimit time_limit_;
    std::shared_ptr<JobOutput> output_;  // only for a warning, or a report to a stream

    // For the report's file.
    std::optional<int> report_stream_;
    std::string working_folder_;
    std::optional<std::string> user_name_;
    std::uint32_t first_task_ = 0;

    std::uint32_t forked_ = 0;
    std::uint32_t exited_ = 0;
    std::optional<Ending> ending_;
    std::uint64_t explained_kills_ = 0;
    bool reported_end_ = false;
    bool saved_ = false;
    std::optional<Record> own_record_;
    std::optional<Record> job_record_;
};

}  // namespace highwater
