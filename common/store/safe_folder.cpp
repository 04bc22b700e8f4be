#include "common/store/safe_folder.hpp"

#include <fmt/core.h>
#include <sys/acl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <memory>
#include <type_traits>

#include "common/store/trusted_path.hpp"

namespace highwater {
namespace {

// On a file system without access control lists this fails, and the file stays root's alone.
void let_read(const Descriptor& file, uid_t reader, bool folder) {
    if (reader == geteuid()) return;
    const std::string text =
        fmt::format("u::rw{0},u:{1}:r-{0},g::---,m::r-{0},o::---", folder ? 'x' : '-', reader);
    const std::unique_ptr<std::remove_pointer_t<acl_t>, int (*)(void*)> list(
        acl_from_text(text.c_str()), acl_free);
    if (list) acl_set_fd(file.get(), list.get());
}

Result<Descriptor> open_or_make(const Descriptor& parent, const std::string& name, mode_t mode) {
    auto folder = open_inside(parent, name, O_RDONLY | O_DIRECTORY);
    if (folder || folder.error().code != ENOENT) return folder;
    if (mkdirat(parent.get(), name.c_str(), mode) != 0 && errno != EEXIST) {
        return fail_call("create", name);
    }
    return open_inside(parent, name, O_RDONLY | O_DIRECTORY);
}

}  // namespace

Result<Descriptor> open_trusted_folder(const std::string& path) {
    const auto untrusted = first_untrusted_part(path, {.owners = {geteuid()}, .create = true});
    if (!untrusted) return fail(untrusted.error());
    if (*untrusted)
        return fail(**untrusted + " must belong to root, and be writable by nobody else");
    return open_file(path, O_RDONLY | O_DIRECTORY);
}

Result<Descriptor> open_public_folder(const Descriptor& parent, const std::string& name) {
    return open_or_make(parent, name, 0755);
}

Result<Descriptor> open_private_folder(const Descriptor& parent, const std::string& name,
                                       uid_t reader) {
    auto folder = open_or_make(parent, name, 0700);
    if (folder) let_read(*folder, reader, true);
    return folder;
}

Result<> write_private_file(const Descriptor& folder, const std::string& name,
                            std::string_view text, uid_t reader) {
    const std::string draft = "." + name;
    const auto file = open_inside(folder, draft, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    if (!file) return fail_call("create", name, file.error().code);
    let_read(*file, reader, false);

    auto written = write_all(file->get(), text, name);
    if (written && renameat(folder.get(), draft.c_str(), folder.get(), name.c_str()) != 0) {
        written = fail_call("create", name);
    }
    if (!written) unlinkat(folder.get(), draft.c_str(), 0);
    return written;
}

void remove_folder(const Descriptor& parent, const std::string& name) {
    const auto folder = open_inside(parent, name, O_RDONLY | O_DIRECTORY);
    if (!folder) return;
    for (const auto& file : names_in(*folder)) {
        unlinkat(folder->get(), file.c_str(), 0);
    }
    unlinkat(parent.get(), name.c_str(), AT_REMOVEDIR);
}

Result<Descriptor> open_lock_file(const Descriptor& folder, const std::string& name) {
    return open_inside(folder, name, O_RDWR | O_CREAT, 0600);
}

bool has_entry(const Descriptor& folder, const std::string& name) {
    return faccessat(folder.get(), name.c_str(), F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

}  // namespace highwater
