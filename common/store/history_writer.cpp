#include "common/store/history_writer.hpp"

#include <algorithm>

#include "common/base/identity.hpp"
#include "common/store/history_folder.hpp"
#include "common/store/record_lines.hpp"
#include "common/store/safe_folder.hpp"
#include "common/store/spool.hpp"

namespace highwater {
namespace {

// The file has one byte for each user to lock. Closing it lets go.
std::optional<Descriptor> lock_owner(const Descriptor& state, uid_t owner) {
    auto file = known(open_lock_file(state, layout::history_lock));
    struct flock byte {};
    byte.l_type = F_WRLCK;
    byte.l_whence = SEEK_SET;
    byte.l_start = owner;
    byte.l_len = 1;
    if (!file || fcntl(file->get(), F_OFD_SETLK, &byte) != 0) return std::nullopt;
    return file;
}

Result<> append_as_owner(const CloseJob& request, const SpooledFor& spooled, std::string_view line,
                         WallTime now) {
    auto top = open_trusted_history(request.history);
    if (!top) return fail(top.error());
    const ActingAs owner(spooled.uid, spooled.gid);
    return owner.result()
        .and_then([&] {
            return folder_to_write({std::move(*top), request.history, spooled.uid});
        })
        .and_then([&](const Owned& folder) { return folder.make_folder(layout::day_folder(now)); })
        .and_then([&](const Owned& day) {
            return day.open(layout::node_file(request.node), O_RDWR | O_APPEND | O_CREAT);
        })
        .and_then([&](const Owned& lines) { return append_line(lines.file, lines.path, line); });
}

std::vector<std::string> spooled_for(const Descriptor& spool, uid_t owner) {
    auto names = names_in(spool);
    std::erase_if(names, [&](const std::string& name) {
        const auto spooled = SpooledFor::parse(name);
        return !spooled || spooled->uid != owner;
    });
    return names;
}

// Those who have waited longest are the likeliest to fail again, so they come last.
std::vector<uid_t> owners_in(const Descriptor& spool) {
    std::vector<uid_t> owners;
    auto names = names_in(spool);
    std::ranges::reverse(names);
    for (const std::string& name : names) {
        const auto spooled = SpooledFor::parse(name);
        if (spooled && std::ranges::count(owners, spooled->uid) == 0)
            owners.push_back(spooled->uid);
    }
    return owners;
}

}  // namespace

bool drain_history_spool(const CloseJob& request, WallTime now) {
    const auto state = open_trusted_folder(request.dir);
    const auto spool = state.and_then([](const Descriptor& root) {
        return open_inside(root, layout::history_spool.folder, O_RDONLY | O_DIRECTORY);
    });
    if (!spool) return false;
    const auto deliver = [&](const std::string& name, std::string_view line) {
        return append_as_owner(request, SpooledFor::parse(name).value(), line, now);
    };

    bool delivered = false;
    Result<> outcome;
    for (const uid_t owner : owners_in(*spool)) {
        // A writer that found the lock taken has left its record to us, so we look again
        // afterwards.
        Result<> moved;
        while (moved && !spooled_for(*spool, owner).empty()) {
            const auto lock = lock_owner(*state, owner);
            if (!lock) break;
            moved = move_spooled(*spool, spooled_for(*spool, owner), deliver);
            delivered = delivered || (moved && owner == request.uid);
        }
        if (!moved) outcome = moved;
    }
    if (delivered || !outcome) note_spool_outcome(*state, layout::history_spool, outcome);
    return delivered;
}

}  // namespace highwater
