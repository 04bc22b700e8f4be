// The functions of Slurm that the plugins call.

#include "tests/native/fake_slurm.hpp"

#include <algorithm>
#include <array>
#include <cstdarg>
#include <cstdio>

#include "plugins/spank_api.hpp"

using fake::world;

namespace {

void keep_line(const char* format, va_list arguments) {
    std::array<char, 512> line{};
    std::vsnprintf(line.data(), line.size(), format, arguments);
    const std::lock_guard lock(world().log_mutex);
    if (world().log.size() == 32) world().log.erase(world().log.begin());
    world().log.emplace_back(line.data());
}

}  // namespace

struct listIterator {
    xlist* list;
    std::size_t next;
};

// NOLINTBEGIN(cert-dcl50-cpp, readability-inconsistent-declaration-parameter-name)
extern "C" {

#define FAKE_LOG(function)                   \
    void function(const char* format, ...) { \
        va_list arguments;                   \
        va_start(arguments, format);         \
        keep_line(format, arguments);        \
        va_end(arguments);                   \
    }
FAKE_LOG(slurm_info)
FAKE_LOG(slurm_verbose)
FAKE_LOG(slurm_error)
FAKE_LOG(slurm_spank_log)

int slurm_list_count(xlist* list) { return static_cast<int>(list->items.size()); }
listIterator* slurm_list_iterator_create(xlist* list) { return new listIterator{list, 0}; }
void slurm_list_iterator_destroy(listIterator* iterator) { delete iterator; }
void slurm_list_destroy(xlist* list) { delete list; }
void* slurm_list_next(listIterator* iterator) {
    const auto& items = iterator->list->items;
    return iterator->next < items.size() ? items[iterator->next++] : nullptr;
}

spank_context_t spank_context() { return S_CTX_REMOTE; }
spank_err_t spank_option_register(spank_t /*spank*/, spank_option* /*option*/) {
    return spank_err_t{};
}
spank_err_t spank_getenv(spank_t /*spank*/, const char* /*name*/, char* /*value*/, int /*room*/) {
    return ESPANK_ENV_NOEXIST;
}

spank_err_t spank_get_item(spank_t /*spank*/, spank_item_t item, ...) {
    std::uint32_t value = 0;
    switch (item) {
        case S_JOB_ID:
            value = world().job;
            break;
        case S_JOB_UID:
            value = getuid();
            break;
        case S_JOB_GID:
            value = getgid();
            break;
        case S_JOB_STEPID:
            break;
        case S_JOB_LOCAL_TASK_COUNT:
            value = world().task_count;
            break;
        case S_TASK_GLOBAL_ID:
            value = world().task_id;
            break;
        case S_TASK_PID:
            value = static_cast<std::uint32_t>(world().task_pid);
            break;
        default:
            return ESPANK_NOT_AVAIL;
    }
    va_list arguments;
    va_start(arguments, item);  // NOLINT(clang-diagnostic-varargs): the signature is Slurm's
    *va_arg(arguments, std::uint32_t*) = value;
    va_end(arguments);
    return spank_err_t{};
}

}  // extern "C"
// NOLINTEND(cert-dcl50-cpp, readability-inconsistent-declaration-parameter-name)

namespace highwater::slurm {
extern "C" {

slurm_conf_t slurm_conf{};

bool slurm_running_in_slurmstepd() { return true; }
std::size_t slurm_xsize(void* /*block*/) { return world().account_size; }
int assoc_mgr_find_tres_pos(slurmdb_tres_rec_t* /*tres*/, bool /*locked*/) { return -1; }
bool acct_gather_profile_g_is_active(std::uint32_t /*type*/) { return false; }
void gpu_get_tres_pos(int* /*memory*/, int* /*utilisation*/) {}

xlist* cgroup_get_conf_list() { return new xlist; }
int cgroup_g_initialize(Controller /*controller*/) { return 0; }
int cgroup_g_step_create(Controller /*controller*/, void* /*step*/) { return 0; }
int cgroup_g_step_destroy(Controller /*controller*/) { return 0; }
int cgroup_g_task_addto(Controller /*controller*/, void* /*step*/, pid_t /*pid*/,
                        std::uint32_t /*task*/) {
    return 0;
}

Account* jobacctinfo_create(TaskId* id) {
    const auto filled = [](std::uint64_t value) {
        auto* const slots = new std::uint64_t[fixed_slots];
        std::fill_n(slots, fixed_slots, value);
        return slots;
    };
    const auto extreme = [&] {
        return Extreme{filled(INFINITE64), filled(id->node), filled(id->task)};
    };
    auto* const account = new Account{};
    account->tres_count = fixed_slots;
    account->dataset = -1;
    for (Direction* way : {&account->in, &account->out})
        *way = {extreme(), extreme(), filled(INFINITE64)};
    return account;
}

void jobacctinfo_destroy(void* account) {
    auto* const own = static_cast<Account*>(account);
    for (const auto& [max, min, total] : {own->in, own->out}) {
        for (auto* slots : {max.value, max.node, max.task, min.value, min.node, min.task, total}) {
            delete[] slots;
        }
    }
    delete own;
}

}  // extern "C"
}  // namespace highwater::slurm
