// The plugins' one way in to the sampler. Any of Slurm's threads may call it, and none is made to
// wait past a short deadline.
//
// Under SlurmdParameters=contain_spank, some SPANK hooks run in a child that shares slurmstepd's
// memory but not its later descriptors or threads. All but start() and stop() work from there.
#pragma once

#include <memory>

#include "common/sampler/helper_process.hpp"
#include "common/sampler/snapshot.hpp"
#include "common/sampler/step_setup.hpp"

namespace highwater {

class StepMonitor {
public:
    // The one that both plugins share.
    static StepMonitor& of_this_step();

    // Starts the thread, which idles until launch(). The first setup given is the one that counts:
    // the SPANK plugin's, which knows more, comes first. Returns false if we are switched off.
    bool start(StepSetup setup);

    // Each start() is paired with a stop(), and the last one ends the thread.
    void stop();

    // A task that both plugins announce counts once. After launch(), this is an adoption.
    void add_task(TaskIdentity task);

    // Begins sampling, if that has not happened yet. Call it before the tasks are released.
    void launch();

    // Returns false if the snapshot could not be brought up to date in time.
    bool refresh(bool with_processes, Milliseconds timeout);

    // Takes a task's last reading.
    void finish_task(std::uint32_t id);

    // Takes the step's last readings.
    void finish();

    // Null before launch().
    [[nodiscard]] std::shared_ptr<const Snapshot> latest() const;
    [[nodiscard]] std::optional<std::uint32_t> task_with(pid_t pid) const;
    [[nodiscard]] bool launched() const;

    // Missing if the sampler does not answer in time.
    std::optional<Record> record();

    // Likewise, and unless the setting trace= is on.
    std::optional<std::string> trace();

    [[nodiscard]] std::shared_ptr<const HelperProgram> helper() const;

private:
    class SamplerState;
    struct Step;
    [[nodiscard]] std::shared_ptr<Step> step() const;

    mutable std::mutex mutex_;
    std::shared_ptr<Step> step_;
    int users_ = 0;
};

// The version of the library that a plugin has found, which must be the plugin's own.
const char* library_version();

}  // namespace highwater
