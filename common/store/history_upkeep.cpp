#include "common/store/history_upkeep.hpp"

#include <unistd.h>

#include <algorithm>
#include <numeric>
#include <tuple>

#include "common/base/identity.hpp"
#include "common/store/history_folder.hpp"
#include "common/store/layout.hpp"
#include "common/store/record_lines.hpp"
#include "common/store/safe_folder.hpp"

namespace highwater {
namespace {

// A writer lives for five minutes at most, so by then none is left that takes it for today.
constexpr Milliseconds day_is_over_after = 1h;

// The owner can make a day as large as they like. One with more records stays as it is.
constexpr std::size_t most_packed_records = 1'000'000;

struct PackedLine {
    std::uint32_t job = 0;
    std::size_t size = 0;  // with its newline
    std::size_t offset = 0;
};

// Returns whether every line was read, and `take` agreed to each.
bool for_each_record(const Owned& day, const std::vector<std::string>& files,
                     const std::function<bool(std::uint32_t, std::string_view)>& take) {
    return std::ranges::all_of(files, [&](const std::string& name) {
        bool agreed = true;
        const auto done = day.open(name, O_RDONLY).and_then([&](const Owned& lines) {
            return read_lines(lines.file, lines.path, [&](std::string_view line) {
                const auto job = job_on_line(line);
                agreed = !job || take(*job, line);
                return agreed;
            });
        });
        return done && agreed;
    });
}

void place_by_job(std::vector<PackedLine>& lines) {
    std::vector<std::size_t> order(lines.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](std::size_t index) { return lines[index].job; });
    std::size_t end = 0;
    for (const std::size_t index : order) {
        lines[index].offset = std::exchange(end, end + lines[index].size);
    }
}

// The files are read twice, so that only one line is in memory at a time.
bool copy_in_order(const Owned& day, const std::vector<std::string>& files, const Owned& draft) {
    std::vector<PackedLine> lines;
    const auto measure = [&](std::uint32_t job, std::string_view line) {
        lines.push_back({job, line.size() + 1});
        return lines.size() <= most_packed_records;
    };
    if (!for_each_record(day, files, measure)) return false;
    place_by_job(lines);

    auto next = lines.begin();
    const auto copy = [&](std::uint32_t job, std::string_view line) {
        if (next == lines.end() || next->job != job || next->size != line.size() + 1) return false;
        const auto offset = static_cast<off_t>((next++)->offset);
        return lseek(draft.file.get(), offset, SEEK_SET) == offset &&
               write_all(draft.file.get(), std::string(line) + "\n", draft.path).has_value();
    };
    return for_each_record(day, files, copy) && next == lines.end() &&
           fdatasync(draft.file.get()) == 0;
}

// No lock is needed, and shared file systems often have none. The node that creates this hour's
// draft has the work. Should two overlap, link() lets only one finish, and that one has read the
// whole day, since nothing is removed before.
void pack_day(const Owned& folder, const std::string& day, WallTime now) {
    const auto loose = folder.open_folder(day);
    if (!loose) return;
    const std::string draft_name = layout::packed_day_draft(day, now);
    const auto draft = folder.open(draft_name, O_WRONLY | O_CREAT | O_EXCL);
    if (!draft) return;

    const int place = folder.file.get();
    const auto files = list_folder(loose->file);
    if (!files || !copy_in_order(*loose, *files, *draft) ||
        linkat(place, draft_name.c_str(), place, layout::packed_day(day).c_str(), 0) != 0) {
        std::ignore = ftruncate(draft->file.get(), 0);  // its name puts off the next attempt
        return;
    }
    fsync(place);
    for (const std::string& name : *files) unlinkat(loose->file.get(), name.c_str(), 0);
    unlinkat(place, day.c_str(), AT_REMOVEDIR);
    unlinkat(place, draft_name.c_str(), 0);
}

void tidy_folder(const Owned& folder, Milliseconds keep, WallTime now) {
    const auto names = names_in(folder.file);
    for (const std::string& name : names) {
        const auto day = layout::day_in(name);
        if (!day) continue;
        const std::string packed = layout::packed_day(*day);
        const bool expired = *day < layout::day_folder(now - keep);
        if (name != *day) {
            const bool old_draft =
                layout::is_draft(name) && name < layout::packed_day_draft(*day, now);
            if (expired || old_draft) unlinkat(folder.file.get(), name.c_str(), 0);
        } else if (expired) {
            remove_folder(folder.file, name);
        } else if (*day < layout::day_folder(now - day_is_over_after) &&
                   !std::ranges::binary_search(names, packed)) {
            pack_day(folder, *day, now);
        }
    }
}

}  // namespace

void tidy_history(const CloseJob& request, WallTime now) {
    auto top = open_trusted_history(request.history);
    if (!top) return;
    Owned all{std::move(*top), request.history};
    const auto names = names_in(all.file);
    for (const std::string& name : names) {
        const auto uid = layout::user_of_folder(name);
        if (!uid || (*uid != request.uid && name != names[request.job % names.size()])) continue;
        struct stat status {};
        if (fstatat(all.file.get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) continue;

        all.owner = *uid;
        const ActingAs owner(*uid, status.st_gid);
        const auto folder = owner.result().and_then([&] { return all.open_folder(name); });
        if (folder) tidy_folder(*folder, request.keep.history, now);
    }
}

}  // namespace highwater
