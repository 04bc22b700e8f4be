#include "common/store/archive.hpp"

#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>

#include "common/store/layout.hpp"
#include "common/store/safe_folder.hpp"

namespace highwater {
namespace {

Result<Descriptor> open_archive(const std::string& archive, const std::string& node) {
    std::error_code ignored;  // opening the file tells what is wrong
    std::filesystem::create_directories(archive, ignored);

    const std::string path = layout::archive_path(archive, node);
    auto file = open_file(path, O_RDWR | O_APPEND | O_CREAT | O_NOFOLLOW | O_NONBLOCK, 0600);
    if (!file) return file;

    // Users may be able to write to the folder, and so to put a link where root will append. Under
    // NFS's root_squash, the file that root creates belongs to the user 'nobody'.
    constexpr uid_t nobody = 65534;
    struct stat status {};
    struct stat folder {};
    if (fstat(file->get(), &status) != 0 || lstat(archive.c_str(), &folder) != 0) {
        return fail_call("examine", path);
    }
    const bool ours = status.st_uid == geteuid() || status.st_uid == nobody;
    const bool users_link = S_ISLNK(folder.st_mode) && folder.st_uid != geteuid();
    if (!S_ISREG(status.st_mode) || status.st_nlink != 1 || !ours || users_link) {
        return fail(path + " must be a plain file of root's, reached through no link");
    }
    return file;
}

// A write that was cut short must not spoil the next record as well.
bool ends_mid_line(const Descriptor& file) {
    char last = '\n';
    const off_t end = lseek(file.get(), 0, SEEK_END);
    return end > 0 && pread(file.get(), &last, 1, end - 1) == 1 && last != '\n';
}

Result<> append_spool(const Descriptor& spool, const std::string& archive,
                      const std::string& node) {
    const auto file = open_archive(archive, node);
    if (!file) return fail(file.error());
    for (const auto& name : names_in(spool)) {
        const auto record = open_inside(spool, name).and_then([&](const Descriptor& spooled) {
            return read_all(spooled, name);
        });
        if (record) {
            const std::string line = ends_mid_line(*file) ? "\n" + *record : *record;
            if (auto written = write_all(file->get(), line, archive); !written) return written;
            if (fdatasync(file->get()) != 0) return fail_call("write", archive);
        }
        if (unlinkat(spool.get(), name.c_str(), 0) != 0 && errno != ENOENT) {
            return fail_call("remove", layout::path(layout::spool, name));
        }
    }
    return {};
}

}  // namespace

Result<> add_to_spool(const Descriptor& state, const Descriptor& job_folder, std::uint32_t job) {
    const auto spool = open_private_folder(state, layout::spool, geteuid());
    if (!spool) return fail(spool.error());
    const std::string name = layout::spooled_record(job, std::chrono::system_clock::now());
    if (linkat(job_folder.get(), layout::record, spool->get(), name.c_str(), 0) != 0) {
        return fail_call("create", layout::path(layout::spool, name));
    }
    return {};
}

void drain_spool(const std::string& dir, const std::string& archive, const std::string& node) {
    const auto state = open_trusted_folder(dir);
    const auto spool = state.and_then([](const Descriptor& root) {
        return open_inside(root, layout::spool, O_RDONLY | O_DIRECTORY);
    });
    if (!spool) return;

    // A writer that found the lock taken has left its record to us, so we look again afterwards.
    while (!names_in(*spool).empty()) {
        const auto lock = open_lock_file(*state, layout::archive_lock);
        if (!lock || flock(lock->get(), LOCK_EX | LOCK_NB) != 0) return;
        if (const auto appended = append_spool(*spool, archive, node); !appended) {
            if (exists(layout::path(dir, layout::logged_archive_error))) return;
            static_cast<void>(write_private_file(*state, layout::archive_error,
                                                 appended.error().message, geteuid()));
            return;
        }
        unlinkat(state->get(), layout::logged_archive_error, 0);
    }
}

Result<> take_archive_error(const std::string& dir) {
    const auto state = open_trusted_folder(dir);
    if (!state || !exists(layout::path(dir, layout::archive_error)) ||
        renameat(state->get(), layout::archive_error, state->get(), layout::logged_archive_error) !=
            0) {
        return {};
    }
    return fail(fmt::format(
        "{}; records wait in {} until archive= works again",
        read_file(layout::path(dir, layout::logged_archive_error)).value_or("the archive failed"),
        layout::path(dir, layout::spool)));
}

}  // namespace highwater
