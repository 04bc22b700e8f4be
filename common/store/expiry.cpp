#include "common/store/expiry.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "common/store/layout.hpp"
#include "common/store/locked_state.hpp"
#include "common/store/safe_folder.hpp"

namespace highwater {
namespace {

// Epilogs of jobs that ended together must each find their record, however tight the limits.
constexpr Milliseconds grace = 10s;

// A job between two steps has nothing to write, so its files are kept long before they are
// taken for those of a job whose Epilog never ran.
constexpr Milliseconds abandoned_after = 30 * 24h;

struct Entry {
    std::string name;
    Milliseconds age;  // negative if the clock has been set back since
    Bytes size;
};

std::optional<Entry> examine(const Descriptor& folder, const std::string& name, bool of_job,
                             WallTime now) {
    const std::string file = of_job ? layout::path(name, layout::record) : name;
    struct stat status {};
    if (fstatat(folder.get(), file.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) {
        return std::nullopt;
    }
    const Bytes size{static_cast<std::uint64_t>(status.st_size)};
    return Entry{name, now - modified_at(status), rounded_up(size, pages(1))};
}

// With thousands of records, one system call for each must do: the folder and its two other
// files take a page each at most.
std::vector<Entry> newest_first(const Descriptor& folder, bool of_jobs, WallTime now) {
    std::vector<Entry> entries;
    for (const auto& name : names_in(folder)) {
        if (auto entry = examine(folder, name, of_jobs, now)) {
            if (of_jobs) entry->size += pages(3);
            entries.push_back(std::move(*entry));
        }
    }
    // What is dated in the future was written before anything that is dated by today's clock.
    std::ranges::sort(entries, {},
                      [](const Entry& entry) { return std::pair(entry.age < -grace, entry.age); });
    return entries;
}

Bytes expire_live_jobs(const Descriptor& live, WallTime now) {
    Bytes size;
    for (const Entry& job : newest_first(live, false, now)) {
        if (job.age > abandoned_after) remove_folder(live, job.name);
        const auto folder = open_inside(live, job.name, O_RDONLY | O_DIRECTORY);
        if (!folder) continue;
        for (const Entry& file : newest_first(*folder, false, now)) size += file.size;
    }
    return size;
}

// Records wait here while the archive or the history is out of reach, in up to half of the space.
Bytes expire_spool(const Descriptor& root, const layout::Spool& which, Bytes most, WallTime now) {
    const auto spool = open_inside(root, which.folder, O_RDONLY | O_DIRECTORY);
    if (!spool) return {};
    Bytes size;
    for (const Entry& record : newest_first(*spool, false, now)) {
        size += record.size;
        if (size > most && size != record.size) unlinkat(spool->get(), record.name.c_str(), 0);
    }
    return std::min(size, most);
}

// Looking at thousands of records costs more than all else at a job's end, so where there are many,
// jobs that end in quick succession share one look.
bool can_wait(const LockedState& state, WallTime now) {
    constexpr nlink_t many_records = 256;
    struct stat jobs {};
    if (fstat(state.jobs.get(), &jobs) != 0 || jobs.st_nlink < many_records) return false;

    const auto last = examine(state.root, layout::last_expiry, false, now);
    if (last && std::chrono::abs(last->age) < grace) return true;
    const auto stamp = open_inside(state.root, layout::last_expiry, O_WRONLY | O_CREAT, 0600);
    if (stamp) futimens(stamp->get(), nullptr);
    return false;
}

}  // namespace

void expire(const std::string& dir, const Retention& keep) {
    const auto state = LockedState::open(dir);
    if (!state) return;
    const WallTime now = wall_now();
    if (can_wait(*state, now)) return;

    // A record that is in both spools is one file.
    Bytes size = expire_live_jobs(state->live, now) +
                 std::max(expire_spool(state->root, layout::archive_spool, keep.size / 2, now),
                          expire_spool(state->root, layout::history_spool, keep.size / 2, now));
    std::uint64_t count = 0;
    for (const Entry& job : newest_first(state->jobs, true, now)) {
        size += job.size;
        const bool over = ++count > keep.jobs || size > keep.size || job.age > keep.age;
        if (over && count > 1 && std::chrono::abs(job.age) >= std::min(grace, keep.age))
            remove_folder(state->jobs, job.name);
    }
}

}  // namespace highwater
