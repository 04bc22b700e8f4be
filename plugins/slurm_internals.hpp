// Everything that Highwater knows of Slurm beyond its installed headers, for 22.05 to 26.05.
// To support another release, check each declaration here against the file named above it, and
// then widen the range below.
#pragma once

#include <slurm/slurm.h>
#include <slurm/slurm_version.h>
#include <slurm/slurmdb.h>

#include <cstdint>
#include <ctime>
#include <optional>

#define HIGHWATER_SLURM_FROM(major, minor, micro) \
    (SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(major, minor, micro))

#if !HIGHWATER_SLURM_FROM(22, 5, 0) || HIGHWATER_SLURM_FROM(26, 6, 0)
#error "Highwater knows Slurm 22.05 to 26.05. Check plugins/slurm_internals.hpp against this one."
#endif

namespace highwater::slurm {

// src/interfaces/jobacct_gather.h: jobacct_id_t
struct TaskId {
    std::uint32_t task;
    std::uint32_t node;
    void* step;
};

struct Extreme {
    std::uint64_t* value;
    std::uint64_t* node;
    std::uint64_t* task;
};

// Each pointer is an array with one slot for each TRES.
struct Direction {
    Extreme max;
    Extreme min;
    std::uint64_t* total;
};

// src/interfaces/jobacct_gather.h: struct jobacctinfo. Only the public energy type has changed
// between releases, so the installed header gives the right layout.
struct Account {
    pid_t pid;
    std::uint64_t system_seconds;
    std::uint32_t system_microseconds;
    std::uint64_t user_seconds;
    std::uint32_t user_microseconds;
    std::uint32_t frequency;
    acct_gather_energy_t energy;
    double profiled_cpu;
    double sampled_cpu;
    std::uint32_t weighted_frequency;
    std::uint32_t weighted_power;
    std::uint32_t tres_count;
    std::uint32_t* tres_ids;
    xlist* tres_list;
    Direction in;
    Direction out;
    TaskId id;
    int dataset;
    double profiled_read;
    double profiled_written;
    std::time_t profile_time;
    std::time_t last_profile_time;
};

// src/common/slurmdb_defs.h: the TRES that every cluster has.
enum Slot : int {
    cpu = 0,
    mem = 1,
    energy = 2,
    node = 3,
    disk = 5,
    vmem = 6,
    pages = 7,
    fixed_slots = 8
};

// src/interfaces/acct_gather.h: acct_gather_data_t
struct DeviceData {
#if HIGHWATER_SLURM_FROM(23, 2, 0)
    std::uint64_t last_time = 0;
#endif
    std::uint64_t reads = INFINITE64;
    std::uint64_t writes = INFINITE64;
    std::uint64_t in = INFINITE64;
    std::uint64_t out = INFINITE64;
};

// src/interfaces/acct_gather_profile.h: acct_gather_profile_dataset_t
struct ProfileColumn {
    const char* name;
    enum Type : int { end, integer, real } type;
};

// src/common/read_config.h: config_key_pair_t
struct KeyPair {
    const char* name;
    const char* value;
};

// src/interfaces/cgroup.h: cgroup_ctl_type_t
enum Controller : int { memory_controller = 2, cpu_controller = 4 };

// src/common/slurm_opt.h: slurm_opt_t
struct Options;

constexpr bool has_gpu_accounting = HIGHWATER_SLURM_FROM(23, 2, 0);

// Before this, task/cgroup names a task's cgroup by its number on the node.
constexpr bool task_cgroups_have_global_ids = HIGHWATER_SLURM_FROM(23, 11, 1);

extern "C" {

// Data is bound when a plugin is loaded, and srun does not export this.
extern slurm_conf_t slurm_conf __attribute__((weak));

// src/common/xmalloc.h
std::size_t slurm_xsize(void* block);
void slurm_xfree(void** block);

// src/{sbatch,salloc,srun}/opt.c. It is the only way to the options from a SPANK plugin.
extern Options opt __attribute__((weak));

// src/common/slurm_opt.h
char* slurm_option_get(Options* options, const char* name);
bool slurm_option_isset(Options* options, const char* name);
int slurm_option_set(Options* options, const char* name, const char* value, bool early);

// src/common/run_in_daemon.h
#if HIGHWATER_SLURM_FROM(25, 5, 0)
bool slurm_run_in_daemon(std::uint32_t daemons);
#else
bool slurm_running_in_slurmd();
bool slurm_running_in_slurmstepd();
#endif

// src/common/assoc_mgr.h
int assoc_mgr_find_tres_pos(slurmdb_tres_rec_t* tres, bool locked);

// src/interfaces/jobacct_gather.h
Account* jobacctinfo_create(TaskId* id);
void jobacctinfo_destroy(void* account);
void jobacct_gather_handle_mem_limit(std::uint64_t memory, std::uint64_t virtual_size);

// src/interfaces/cgroup.h
int cgroup_g_initialize(Controller controller);
int cgroup_g_step_create(Controller controller, void* step);
int cgroup_g_task_addto(Controller controller, void* step, pid_t pid, std::uint32_t task);
int cgroup_g_step_destroy(Controller controller);
xlist* cgroup_get_conf_list();

// src/slurmd/common/slurmd_common.h, from 24.05
#if HIGHWATER_SLURM_FROM(25, 11, 0)
bool pause_for_job_completion(slurm_step_id_t* job, int most_seconds, bool ignore_extern);
#else
bool pause_for_job_completion(std::uint32_t job, int most_seconds, bool ignore_extern);
#endif

// src/interfaces/gpu.h
int gpu_g_usage_read(pid_t pid, DeviceData* data);
void gpu_get_tres_pos(int* memory, int* utilisation);

// src/interfaces/acct_gather_{energy,filesystem,interconnect,profile}.h
int acct_gather_energy_g_get_sum(acct_energy_type type, acct_gather_energy_t* energy);
int acct_gather_filesystem_g_get_data(DeviceData* data);
int acct_gather_interconnect_g_get_data(DeviceData* data);
int acct_gather_profile_g_get(acct_gather_profile_info what, void* answer);
bool acct_gather_profile_g_is_active(std::uint32_t type);
std::int64_t acct_gather_profile_g_create_group(const char* name);
int acct_gather_profile_g_create_dataset(const char* name, std::int64_t group,
                                         const ProfileColumn* columns);
int acct_gather_profile_g_add_sample_data(int dataset, void* values, std::time_t time);

}  // extern "C"

#if HIGHWATER_SLURM_FROM(25, 5, 0)
inline bool in_slurmd() { return slurm_run_in_daemon(1U << 4U); }
inline bool in_slurmstepd() { return slurm_run_in_daemon(1U << 5U); }
#else
inline bool in_slurmd() { return slurm_running_in_slurmd(); }
inline bool in_slurmstepd() { return slurm_running_in_slurmstepd(); }
#endif

inline bool runs_epilog_in_job() {
#ifdef PROLOG_FLAG_RUN_IN_JOB
    return &slurm_conf != nullptr && (slurm_conf.prolog_flags & PROLOG_FLAG_RUN_IN_JOB) != 0;
#else
    return false;
#endif
}

// For the extern step. After UnkillableStepTimeout, Slurm gives up on a step too.
inline void wait_for_other_steps([[maybe_unused]] std::uint32_t job) {
    [[maybe_unused]] const int seconds = slurm_conf.unkillable_timeout + 1;  // 0 means for ever
#if HIGHWATER_SLURM_FROM(25, 11, 0)
    slurm_step_id_t id{};
    id.job_id = job;
    id.step_id = id.step_het_comp = NO_VAL;
    pause_for_job_completion(&id, seconds, true);
#elif HIGHWATER_SLURM_FROM(24, 5, 0)
    pause_for_job_completion(job, seconds, true);
#endif
}

inline Options* options_of_command() { return &opt; }

inline bool appends_by_default() {
    return &slurm_conf != nullptr && slurm_conf.job_file_append != 0;
}

inline const char* gather_params() {
    const bool set = &slurm_conf != nullptr && slurm_conf.job_acct_gather_params != nullptr;
    return set ? slurm_conf.job_acct_gather_params : "";
}

}  // namespace highwater::slurm
