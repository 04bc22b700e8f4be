// What works for a user who has only the command, whatever the site has installed.
#include <fmt/core.h>

#include "cli/doctor/checks.hpp"
#include "common/base/file.hpp"
#include "common/base/program.hpp"
#include "common/kernel/probe_status.hpp"

namespace highwater::doctor {
namespace {

Check check_run(const Context& context) {
    const pid_t self = getpid();
    if (!exists(context.processes.path(self, fmt::format("task/{}/children", self)))) {
        return {Level::failed, "run", "this kernel does not list a process's children in /proc",
                "'highwater run' needs /proc, and a kernel with CONFIG_PROC_CHILDREN."};
    }
    const auto cgroups = CgroupFinder().step_of(self, "extern");
    if (!cgroups) {
        return {Level::ok, "run",
                "here, 'highwater run' measures the command's own processes; in a job that has a "
                "memory cgroup it measures that, with tmpfs files and kernel memory"};
    }
    const auto reading = open_cgroup(cgroups->job)->memory();
    if (!reading) {
        return {Level::failed, "run", reading.error().message,
                "Ask the site to let users read their jobs' cgroups."};
    }
    return {Level::ok, "run", "'highwater run' measures this job's cgroup, " + cgroups->job.memory};
}

Check check_accounting(const Context& context) {
    if (!find_program("sacct")) {
        return {Level::note, "accounting",
                "there is no sacct, so show, plot and advise read only what 'highwater run -o' "
                "wrote",
                "On a cluster, add Slurm's commands to PATH."};
    }
    if (context.uses_gather_plugin()) {
        return {Level::ok, "accounting",
                "sacct has each job's need, which show, advise and waste read"};
    }
    return {Level::note, "accounting",
            "sacct has only Slurm's own figures, which miss spikes and can count cache",
            "Start the job's command with 'highwater run'."};
}

Check check_site_plugin(const Context& context) {
    if (!context.site.spank_line) {
        return {Level::note, "spank-plugin",
                "this site has not loaded it, so there is no --mem-report, --mem-retry or kernel "
                "probe; 'highwater run' needs none of them"};
    }
    return {Level::ok, "spank-plugin",
            fmt::format("this site has loaded it, so --mem-report works{}",
                        context.settings.probe && exists(probe_paths::folder)
                            ? ", and 'highwater run' takes the kernel probe's figure if it has one"
                            : "")};
}

}  // namespace

Checks check_for_user(const Context& context) {
    Checks checks{check_run(context), check_accounting(context)};
    if (context.slurm) {
        checks.push_back({Level::ok, "slurm", "Slurm " + context.slurm->text()});
        checks.push_back(check_site_plugin(context));
    }
    return checks;
}

}  // namespace highwater::doctor
