#include "cli/run/oom_guard.hpp"

#include <link.h>
#include <sys/mman.h>

#include <span>

#include "common/kernel/cgroup_files.hpp"

namespace highwater::run {
namespace {

constexpr Milliseconds wait_for_victim = 1s;

// We use little of the shared libraries, and all their pages would make us the likelier victim.
int lock_segments(dl_phdr_info* object, std::size_t /*size*/, void* /*data*/) {
    const bool is_library = object->dlpi_name[0] != '\0';
    for (const auto& segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
        if (segment.p_type != PT_LOAD) continue;
        // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers
        const auto* const start = reinterpret_cast<void*>(object->dlpi_addr + segment.p_vaddr);
        mlock2(start, segment.p_filesz, is_library ? MLOCK_ONFAULT : 0);
    }
    return 0;
}

}  // namespace

void lock_code_in_memory() { dl_iterate_phdr(lock_segments, nullptr); }

OomGuard::OomGuard(const Place& place)
    : cgroup_(place.cgroups ? place.cgroups->job : place.own_cgroup),
      whole_tree_(place.cgroups && cgroup_->version == CgroupVersion::v1) {
    find_cgroups();
    has_new_event();  // opens the files, and passes over what happened before we came
}

void OomGuard::find_cgroups() {
    if (!cgroup_) return;
    const bool v1 = cgroup_->version == CgroupVersion::v1;
    const char* const name = v1 ? "/memory.oom_control" : "/memory.events";
    const std::string& top = cgroup_->memory;
    for (const std::string& folder : whole_tree_ ? cgroup_tree(top) : std::vector{top}) {
        counters_.try_emplace(folder, Counter{ControlFile(folder + name)});
    }
}

// A sum of the counts would fall when Slurm removes a cgroup, and hide a kill in another.
bool OomGuard::has_new_event() {
    bool any = false;
    for (auto& [folder, counter] : counters_) {
        const std::uint64_t count = parse_oom_events(counter.file.read().value_or("")).value_or(0);
        if (count > std::exchange(counter.last, count)) any = true;
    }
    return any;
}

bool OomGuard::must_wait(Clock::time_point now) {
    if (has_new_event()) wait_until_ = now + wait_for_victim;
    if (now >= wait_until_ && std::exchange(may_have_new_cgroups_, false)) {
        find_cgroups();
        if (has_new_event()) wait_until_ = now + wait_for_victim;
    }
    return now < wait_until_;
}

}  // namespace highwater::run
