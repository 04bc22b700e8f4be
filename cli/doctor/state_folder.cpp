// Can records be kept, and shared with their owners?
#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>

#include "cli/doctor/checks.hpp"
#include "common/base/file.hpp"
#include "common/store/history_folder.hpp"
#include "common/store/trusted_path.hpp"

namespace highwater::doctor {
namespace {

constexpr std::string_view folder_check = "state-folder";

// For a command that is meant to be pasted.
std::string shell_word(const std::string& path) {
    if (path.find_first_of(" \t\n!\"#$&'()*;<>?[\\]^`{|}~") == std::string::npos) return path;
    std::string word = "'";
    for (const char letter : path) word += letter == '\'' ? "'\\''" : std::string(1, letter);
    return word + "'";
}

std::string nearest_existing(std::string path) {
    while (!path.empty() && !exists(path))
        path.resize(path.find('/') == std::string::npos ? 0 : path.rfind('/'));
    return path.empty() ? "/" : path;
}

std::optional<Check> find_fault(const std::string& dir) {
    const std::string move = ", or name another folder with dir=.";
    const std::string existing = nearest_existing(dir);
    struct stat facts {};
    struct statvfs space {};
    if (stat(existing.c_str(), &facts) != 0 || statvfs(existing.c_str(), &space) != 0) {
        return Check{Level::failed, folder_check, fail_call("look at", existing).value().message,
                     "Repair it" + move};
    }
    if (!S_ISDIR(facts.st_mode)) {
        return Check{Level::failed, folder_check, existing + " is not a folder",
                     "Move it away" + move};
    }
    if (const auto open = first_untrusted_part(dir, {}).value_or(std::nullopt)) {
        return Check{
            Level::failed, folder_check,
            "someone other than root can write to " + *open + ", so no record is kept",
            fmt::format("Look over what is in it, then run: chown -h root {0} && chmod go-w {0}",
                        shell_word(*open))};
    }
    if ((space.f_flag & ST_RDONLY) != 0) {
        return Check{Level::failed, folder_check, existing + " is on a read-only file system",
                     "Mount it writable" + move};
    }
    const Bytes free = Bytes{space.f_frsize} * space.f_bavail;
    if ((space.f_blocks > 0 && free < mib(1)) || (space.f_files > 0 && space.f_favail < 32)) {
        return Check{Level::failed, folder_check, "the file system of " + existing + " is full",
                     "Make room, lower keep_size= and keep_jobs=" + move};
    }
    if (getxattr(existing.c_str(), "system.posix_acl_access", nullptr, 0) < 0 && errno == ENOTSUP) {
        return Check{Level::note, folder_check,
                     existing + " has no POSIX ACLs, so users cannot read their own records",
                     "Mount it with ACLs" + move};
    }
    return std::nullopt;
}

Check check_history(const Settings& settings) {
    constexpr std::string_view name = "history";
    const std::string fix =
        fmt::format("Mount it or, on its server, run: install -d -o root -m 1777 {}",
                    shell_word(settings.history));
    const auto folder = open_trusted_history(settings.history);
    if (!folder) return {Level::failed, name, folder.error().message, fix};
    struct stat status {};
    if (fstat(folder->get(), &status) != 0 || (status.st_mode & S_IWOTH) == 0) {
        return {Level::note, name, "not every user can make a folder in " + settings.history, fix};
    }
    return {Level::ok, name, settings.history};
}

}  // namespace

Checks check_state_folder(const Context& context) {
    const std::string& dir = context.settings.dir;
    Checks checks{find_fault(dir).value_or(Check{
        Level::ok, folder_check, exists(dir) ? dir : dir + " will be made for the first job"})};
    if (!context.settings.history.empty()) checks.push_back(check_history(context.settings));
    if (exists(off_switch)) {
        checks.push_back({Level::note, "off-switch",
                          "Highwater is switched off, so new steps are not sampled",
                          fmt::format("Run: rm {}", off_switch)});
    }
    return checks;
}

}  // namespace highwater::doctor
