#include "common/kernel/detach.hpp"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "common/base/file.hpp"
#include "common/base/text.hpp"

namespace highwater {
namespace {

// srun waits for every holder of a task's output, and slurmd for every holder of the Epilog's.
void shed_descriptors(int last_kept) {
    for (const auto& name : names_in("/proc/self/fd")) {
        if (const auto number = parse_number<int>(name); number > last_kept) close(*number);
    }
    const int nothing = open("/dev/null", O_RDWR);
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) dup2(nothing, stream);
    if (nothing > STDERR_FILENO) close(nothing);
}

// Slurm applies the user's limits to slurmstepd itself.
void lift_limits() {
    constexpr rlimit none{RLIM_INFINITY, RLIM_INFINITY};
    for (const auto resource : {RLIMIT_FSIZE, RLIMIT_CPU, RLIMIT_AS, RLIMIT_DATA}) {
        setrlimit(resource, &none);
    }
}

// Ignoring a signal discards it, should one have been sent to the step while we were part of it.
void reset_signals() {
    for (int number = 1; number < NSIG; ++number) {
        std::signal(number, SIG_IGN);
        if (number != SIGPIPE) std::signal(number, SIG_DFL);
    }
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, nullptr);
}

}  // namespace

std::vector<std::string> cgroups_outside_jobs(const CgroupFinder& finder, pid_t pid) {
    std::vector<std::string> folders;
    for (const Membership& membership : finder.memberships(pid)) {
        const auto path = parse_slurm_path(membership.path);
        std::string_view controllers = membership.controllers;
        const CgroupMount* mount = find_mount(finder.mounts(), take_until(controllers, ','));
        if (!path || mount == nullptr) continue;

        // On v2, Slurm keeps "system" beside the jobs for processes that belong to none.
        const std::string beside =
            mount->folder_of(path->job.substr(0, path->job.rfind('/')) + "/system");
        const bool usable = mount->version == CgroupVersion::v2 && exists(beside);
        folders.push_back(usable ? beside : mount->point);
    }
    return folders;
}

bool detach(int last_kept, const char* name) {
    prctl(PR_SET_NAME, name);
    shed_descriptors(last_kept);
    lift_limits();
    umask(022);
    if (chdir("/") != 0) return false;

    for (const std::string& folder : cgroups_outside_jobs(CgroupFinder(), getpid())) {
        const auto processes = open_file(folder + "/cgroup.procs", O_WRONLY);
        if (!processes || !write_all(processes->get(), "0", folder)) return false;
    }
    reset_signals();
    return true;
}

}  // namespace highwater
