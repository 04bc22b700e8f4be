// Calls the plugins in the order in which slurmstepd does.

#include <dlfcn.h>
#include <fmt/core.h>

#include <algorithm>

#include "plugins/spank_api.hpp"
#include "tests/native/fake_slurm.hpp"

namespace fake {
namespace {

using namespace highwater;

template <class Function>
Function* entry(const char* plugin, const char* name) {
    void* const library = dlopen(plugin, RTLD_LAZY | RTLD_LOCAL);
    void* const symbol = library != nullptr ? dlsym(library, name) : nullptr;
    if (symbol == nullptr) throw std::runtime_error(dlerror());
    return reinterpret_cast<Function*>(symbol);
}

template <class Result = int, class... Arguments>
Result gather(const char* name, Arguments... arguments) {
    return entry<Result(Arguments...)>(GATHER_PLUGIN, name)(arguments...);
}

}  // namespace

World& world() {
    static World only;
    return only;
}

void World::set_need(Bytes each_task) const {
    const auto set = [&](const std::string& folder, Bytes need) {
        tree.write(folder + "/memory.current", fmt::format("{}\n", need.count));
        tree.write(folder + "/memory.stat",
                   fmt::format("active_anon {}\ninactive_anon 0\nactive_file 0\ninactive_file 0\n",
                               need.count));
    };
    tree.write("proc/self/mountinfo",
               fmt::format("1 0 0:1 / {} rw - cgroup2 none rw\n", tree / "fs"));
    tree.write("fs/cgroup.controllers", "cpu memory\n");
    set("fs/job_1", each_task * most_tasks);
    set("fs/job_1/step_0/user", each_task * most_tasks);
    for (std::uint32_t task = 0; task < most_tasks; ++task) {
        const std::string cgroup = fmt::format("/job_1/step_0/user/task_{}", task);
        set("fs" + cgroup, each_task);
        tree.write("fs" + cgroup + "/cgroup.procs", fmt::format("{}\n", getpid()));
        tree.write(fmt::format("proc/{}/cgroup", first_pid + task), "0::" + cgroup + "\n");
    }
}

bool World::has_logged(std::string_view part) {
    const std::lock_guard lock(log_mutex);
    return std::ranges::any_of(log, [&](const auto& line) { return line.find(part) != line.npos; });
}

Step::Step(std::uint32_t tasks, std::string setting)
    : settings_{"dir=" + world().tree / "state", "report=yes", std::move(setting)} {
    ++world().job;
    world().task_count = tasks;
    world().first_living = first_pid;

    gather("init");
    hook("slurm_spank_init");
    hook("slurm_spank_init_post_opt");
    hook("slurm_spank_user_init");
    for (std::uint32_t task = 0; task < tasks; ++task) {
        slurm::TaskId id{task, 0, nullptr};
        slurm::Account* account = slurm::jobacctinfo_create(&id);
        account->id = id;
        account->pid = world().task_pid = first_pid + static_cast<pid_t>(task);
        world().task_id = task;
        gather("jobacct_gather_p_add_task", account->pid, &id);
        accounts_.items.insert(accounts_.items.begin(), account);
        if (task + 1 == tasks) poll(true);
        hook("slurm_spank_task_post_fork");
    }
}

void Step::hook(const char* name) {
    std::vector<char*> arguments;
    for (std::string& setting : settings_) arguments.push_back(setting.data());
    entry<spank_f>(SPANK_PLUGIN_FILE, name)(nullptr, static_cast<int>(arguments.size()),
                                            arguments.data());
}

void Step::poll(bool profile) {
    const std::lock_guard lock(task_lock_);
    if (accounts_.items.empty()) return;
    gather<void>("jobacct_gather_p_poll_data", &accounts_, std::uint64_t{1}, profile);
}

std::uint64_t Step::end_tasks(const std::function<void(const Account&)>& before_removal) {
    std::optional<std::uint64_t> max_rss;
    for (std::uint32_t task = 0; task < world().task_count; ++task) {
        world().task_pid = world().first_living++;
        poll(true);
        if (before_removal) before_removal(*static_cast<Account*>(accounts_.items.back()));
        {
            const std::lock_guard lock(task_lock_);
            auto* const account = static_cast<slurm::Account*>(accounts_.items.back());
            if (!max_rss) max_rss = account->in.max.value[slurm::mem];
            slurm::jobacctinfo_destroy(account);
            accounts_.items.pop_back();
        }
        hook("slurm_spank_task_exit");
    }
    return max_rss.value();
}

void Step::unload_plugins() {
    gather("jobacct_gather_p_endpoll");
    gather("fini");
    hook("slurm_spank_exit");
}

void Step::run_epilog() { hook("slurm_spank_job_epilog"); }

std::uint64_t Step::finish() {
    const std::uint64_t max_rss = end_tasks();
    unload_plugins();
    run_epilog();
    return max_rss;
}

}  // namespace fake
