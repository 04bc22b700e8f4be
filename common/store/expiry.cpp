#include "common/store/expiry.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "common/store/layout.hpp"
#include "common/store/safe_folder.hpp"
#include "common/store/writer.hpp"

namespace highwater {
namespace {

// Epilogs of jobs that ended together must each find their record, however tight the limits.
constexpr Milliseconds grace = 10s;

// A job between two steps has nothing to write, so its files are kept long before they are
// taken for those of a job whose Epilog never ran.
constexpr Milliseconds abandoned_after = 30 * 24h;

struct Entry {
    std::string name;
    WallTime modified;
    Bytes size;
};

std::optional<Entry> examine(const Descriptor& folder, const std::string& name, bool of_job) {
    const std::string file = of_job ? layout::path(name, layout::record) : name;
    struct stat status {};
    if (fstatat(folder.get(), file.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) {
        return std::nullopt;
    }
    const Bytes size{static_cast<std::uint64_t>(status.st_size)};
    return Entry{name, modified_at(status), rounded_up(size, pages(1))};
}

// With thousands of records, one system call for each must do: the folder and its two other
// files take a page each at most.
std::vector<Entry> newest_first(const Descriptor& folder, bool of_jobs) {
    std::vector<Entry> entries;
    for (const auto& name : names_in(folder)) {
        if (auto entry = examine(folder, name, of_jobs)) {
            if (of_jobs) entry->size += pages(3);
            entries.push_back(std::move(*entry));
        }
    }
    std::ranges::sort(entries, std::greater{}, &Entry::modified);
    return entries;
}

Bytes expire_live_jobs(const Descriptor& live, WallTime now) {
    Bytes size;
    for (const Entry& job : newest_first(live, false)) {
        if (now - job.modified > abandoned_after) remove_folder(live, job.name);
        const auto folder = open_inside(live, job.name, O_RDONLY | O_DIRECTORY);
        if (!folder) continue;
        for (const Entry& file : newest_first(*folder, false)) size += file.size;
    }
    return size;
}

// Records wait here while the archive is out of reach, in up to half of the space.
Bytes expire_spool(const Descriptor& root, Bytes most) {
    const auto spool = open_inside(root, layout::spool, O_RDONLY | O_DIRECTORY);
    if (!spool) return {};
    Bytes size;
    for (const Entry& record : newest_first(*spool, false)) {
        size += record.size;
        if (size > most && size != record.size) unlinkat(spool->get(), record.name.c_str(), 0);
    }
    return std::min(size, most);
}

}  // namespace

void expire(const std::string& dir, const Retention& keep, WallTime now) {
    const auto state = LockedState::open(dir);
    if (!state) return;

    Bytes size = expire_live_jobs(state->live, now) + expire_spool(state->root, keep.size / 2);
    std::uint64_t count = 0;
    for (const Entry& job : newest_first(state->jobs, true)) {
        size += job.size;
        const auto age = now - job.modified;
        const bool over = ++count > keep.jobs || size > keep.size || age > keep.age;
        if (over && count > 1 && age >= std::min(grace, keep.age))
            remove_folder(state->jobs, job.name);
    }
}

}  // namespace highwater
