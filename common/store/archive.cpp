#include "common/store/archive.hpp"

#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "common/store/history_folder.hpp"
#include "common/store/record_lines.hpp"
#include "common/store/safe_folder.hpp"
#include "common/store/spool.hpp"

namespace highwater {
namespace {

Result<Descriptor> open_archive(const std::string& archive, const std::string& node) {
    std::error_code ignored;  // opening the file tells what is wrong
    std::filesystem::create_directories(archive, ignored);

    const std::string path = layout::archive_path(archive, node);
    auto file = open_file(path, O_RDWR | O_APPEND | O_CREAT | O_NOFOLLOW | O_NONBLOCK, 0600);
    if (!file) return file;

    // Users may be able to write to the folder, and so to put a link where root will append.
    struct stat status {};
    struct stat folder {};
    if (fstat(file->get(), &status) != 0 || lstat(archive.c_str(), &folder) != 0) {
        return fail_call("examine", path);
    }
    const bool ours = status.st_uid == geteuid() || status.st_uid == squashed_root;
    const bool users_link = S_ISLNK(folder.st_mode) && folder.st_uid != geteuid();
    if (!S_ISREG(status.st_mode) || status.st_nlink != 1 || !ours || users_link) {
        return fail(path + " must be a plain file of root's, reached through no link");
    }
    return file;
}

Result<> append_spool(const Descriptor& spool, const std::string& archive,
                      const std::string& node) {
    const auto file = open_archive(archive, node);
    if (!file) return fail(file.error());
    return move_spooled(spool, names_in(spool),
                        [&](const std::string& /*name*/, std::string_view line) {
                            return append_line(*file, archive, line);
                        });
}

}  // namespace

void drain_spool(const std::string& dir, const std::string& archive, const std::string& node) {
    const auto state = open_trusted_folder(dir);
    const auto spool = state.and_then([](const Descriptor& root) {
        return open_inside(root, layout::archive_spool.folder, O_RDONLY | O_DIRECTORY);
    });
    if (!spool) return;

    // A writer that found the lock taken has left its record to us, so we look again afterwards.
    while (!names_in(*spool).empty()) {
        const auto lock = open_lock_file(*state, layout::archive_lock);
        if (!lock || flock(lock->get(), LOCK_EX | LOCK_NB) != 0) return;
        const auto appended = append_spool(*spool, archive, node);
        note_spool_outcome(*state, layout::archive_spool, appended);
        if (!appended) return;
    }
}

Result<> take_archive_error(const std::string& dir) {
    return take_spool_error(dir, layout::archive_spool);
}

}  // namespace highwater
