#include "cli/run/place.hpp"

#include <fmt/core.h>
#include <sys/utsname.h>

#include <algorithm>

#include "common/base/environment.hpp"
#include "common/base/file.hpp"
#include "common/base/text.hpp"
#include "common/slurm/config.hpp"
#include "common/slurm/job_variables.hpp"

namespace highwater::run {
namespace {

std::optional<std::uint32_t> number_in(const char* variable) {
    return parse_number<std::uint32_t>(environment(variable).value_or(""));
}

std::string short_host_name() {
    utsname names{};
    uname(&names);
    std::string_view name = static_cast<const char*>(names.nodename);
    return std::string(take_until(name, '.'));
}

std::optional<CgroupPath> memory_cgroup_of_self(const CgroupFinder& finder) {
    const CgroupMount* mount = memory_mount(finder.mounts());
    if (mount == nullptr) return std::nullopt;
    for (const Membership& membership : finder.memberships(getpid())) {
        const auto controllers = split(membership.controllers, ',');
        if (mount->version == CgroupVersion::v2 ? controllers.empty()
                                                : std::ranges::count(controllers, "memory") > 0) {
            const std::string folder = mount->folder_of(membership.path);
            return CgroupPath{mount->version, folder, folder};
        }
    }
    return std::nullopt;
}

std::optional<Bytes> limit_of(const CgroupPath& cgroup) {
    return open_cgroup(cgroup)->details().limit.value_or(Limit::unlimited()).bytes;
}

// Slurm sets a limit of AllowedRAMSpace percent of what it has allocated.
double allowed_ram_space() {
    const auto slurm_conf = environment("SLURM_CONF");
    if (!slurm_conf) return 1;
    const auto text = read_config(beside(*slurm_conf, "cgroup.conf")).value("AllowedRAMSpace");
    const double percent = std::strtod(text.value_or("").c_str(), nullptr);
    return percent > 0 ? percent / 100 : 1;
}

std::vector<std::string_view> all_variables() {
    std::vector<std::string_view> variables;
    for (char** next = environ; next != nullptr && *next != nullptr; ++next) {
        variables.emplace_back(*next);
    }
    return variables;
}

// For a site that enforces no limit. A variable that was inherited from the submitting job comes
// before Slurm's own.
std::optional<Bytes> allocation_by_environment() {
    std::optional<Bytes> found;
    for (std::string_view value : all_variables()) {
        const std::string_view name = take_until(value, '=');
        std::optional<std::uint32_t> units;
        if (name == "SLURM_MEM_PER_NODE") units = 1;
        if (name == "SLURM_MEM_PER_CPU") units = number_in("SLURM_CPUS_ON_NODE");
        if (name == "SLURM_MEM_PER_GPU") units = number_in("SLURM_GPUS_ON_NODE");
        if (const auto size = units ? parse_size(value) : std::nullopt; size > Bytes{}) {
            found = *size * *units;
        }
    }
    return found;
}

void read_request(Place& place) {
    JobFacts& job = place.job;
    const auto job_limit = place.cgroups ? limit_of(place.cgroups->job) : std::nullopt;
    const auto step_limit = place.cgroups ? limit_of(place.cgroups->tasks) : std::nullopt;
    place.limit = step_limit && (!job_limit || step_limit < job_limit) ? step_limit : job_limit;

    // Slurm caps a limit by the node's memory, and sets that where memory is not constrained.
    const Bytes installed = pages(static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES)));
    job.requested = allocation_by_environment();
    if (job_limit && (!job.requested || *job_limit < scaled(installed, 0.9))) {
        const auto allocated = [share = allowed_ram_space()](Bytes limit) {
            return rounded_up(scaled(limit, 1 / share) - kib(512), mib(1));
        };
        job.requested = allocated(*job_limit);
        if (place.limit < job_limit) place.step_share = allocated(*place.limit);
    }
    if (!job.requested) return;

    const NodeShare share{*job.requested, 1, std::numeric_limits<std::uint64_t>::max(), {}};
    const auto option = option_in_environment(all_variables(), share);
    if (option && option->per == Per::cpu) job.requested_per_cpu = option->size;
    if (option && option->per == Per::gpu) job.requested_per_gpu = option->size;
}

void read_job_variables(Place& place) {
    JobFacts& job = place.job;
    job.node = environment("SLURMD_NODENAME").value_or(job.node);
    job.name = environment("SLURM_JOB_NAME");
    job.account = environment("SLURM_JOB_ACCOUNT");
    job.partition = environment("SLURM_JOB_PARTITION");
    job.node_count = number_in("SLURM_JOB_NUM_NODES");
    job.restart_count = number_in("SLURM_RESTART_COUNT");
    job.array_id = number_in("SLURM_ARRAY_JOB_ID");
    job.array_task = number_in("SLURM_ARRAY_TASK_ID");
    job.cpus = number_in("SLURM_CPUS_ON_NODE");
    job.time_limit =
        time_limit_between(number_in("SLURM_JOB_START_TIME"), number_in("SLURM_JOB_END_TIME"));
    place.gpus = parse_gpu_list(environment(gpu_variable_of(place.step)).value_or(""));
    place.node_index = number_in("SLURM_NODEID").value_or(0);

    const std::string tasks = environment("SLURM_GTIDS").value_or("");
    for (const std::string_view task : split(tasks, ',')) {
        if (const auto id = parse_number<std::uint32_t>(task)) place.tasks.push_back(*id);
    }
}

}  // namespace

Place find_place() {
    Place place;
    place.job.node = short_host_name();
    place.job.uid = getuid();

    const CgroupFinder finder;
    place.cgroups = finder.step_of(getpid(), "extern");
    if (!place.cgroups) place.own_cgroup = memory_cgroup_of_self(finder);

    // The shell that salloc starts on a login node has a job's id too, but no node's name.
    const auto id = number_in("SLURM_JOB_ID");
    if (id && (place.cgroups || environment("SLURMD_NODENAME"))) {
        place.job.id = *id;
        place.step = environment("SLURM_STEP_ID").value_or("batch");
    }
    if (place.cgroups) {
        const auto names = split(place.cgroups->step_path, '/');
        place.step = names.back().substr(std::string_view("step_").size());
        const auto by_folder = job_of_folder(names.at(names.size() - 2));
        place.job.id = parse_number<std::uint32_t>(by_folder.value_or("")).value_or(place.job.id);
    }
    if (place.job.id == 0) return place;

    if (place.job.id == id) read_job_variables(place);
    read_request(place);
    return place;
}

}  // namespace highwater::run
