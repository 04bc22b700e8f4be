// Plays slurmstepd to the real plugin files, so that they can run under the sanitizers. The kernel
// is a folder of fixtures: no cgroup is touched.
#pragma once

#include <dlfcn.h>

#include <atomic>
#include <functional>
#include <mutex>
#include <string>
#include <vector>

#include "common/base/units.hpp"
#include "plugins/slurm_internals.hpp"
#include "tests/unit/temp_tree.hpp"

struct xlist {
    std::vector<void*> items;
};

namespace fake {

// The C library's own function of this name, for a stand-in to pass a call on to.
template <class Function>
Function* real(const char* name) {
    return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

constexpr const char* missing_helper = "/missing";

struct World {
    TempTree tree;
    std::uint32_t job = 0;
    pid_t task_pid = 0;
    std::uint32_t task_id = 0;
    std::uint32_t task_count = 0;
    std::size_t account_size = sizeof(highwater::slurm::Account);

    std::atomic<pid_t> first_living = 0;           // tasks end in the order of their pids
    highwater::Microseconds children_user_time{};  // as getrusage() gives it
    std::atomic<const char*> helper = HELPER;
    std::atomic<int> scans_requested = 0;

    // A file of the tree to stand in for a writer's /proc/PID/status.
    std::atomic<const char*> writer_state = nullptr;

    // While this is in the future, the sampler's sleeps take no time.
    std::atomic<highwater::Clock::time_point> skip_until{};

    std::mutex log_mutex;
    std::vector<std::string> log;  // the latest lines

    void set_need(highwater::Bytes each_task) const;
    bool has_logged(std::string_view part);
};

World& world();

// Above any pid that Linux hands out.
constexpr pid_t first_pid = 5'000'000;
constexpr std::uint32_t most_tasks = 3;

// One step's life, from loading the plugins to the Epilog hook.
class Step {
public:
    using Account = highwater::slurm::Account;

    explicit Step(std::uint32_t tasks, std::string setting = "pss=yes");

    void poll(bool profile);

    // Returns the first task's MaxRSS, as Slurm would send it to accounting.
    // `before_removal` is called where Slurm has let go of its lock after a task's last poll.
    std::uint64_t end_tasks(const std::function<void(const Account&)>& before_removal = {});
    void unload_plugins();
    void run_epilog();

    // Those three in turn.
    std::uint64_t finish();

private:
    void hook(const char* name);

    std::vector<std::string> settings_;
    std::mutex task_lock_;
    xlist accounts_;
};

}  // namespace fake
