#include "cli/shell/output_file.hpp"

#include <sys/stat.h>

#include <cstdio>
#include <cstdlib>

#include "cli/shell/terminal.hpp"
#include "common/base/file.hpp"

namespace highwater::cli {
namespace {

mode_t usual_mode() {
    const mode_t mask = umask(0);
    umask(mask);
    return 0666U & ~mask;
}

Result<> replace(const std::string& path, std::string_view text, mode_t mode) {
    // The suffix keeps node_exporter, which reads *.prom, away from a half-written file.
    std::string draft = path + ".XXXXXX";
    const Descriptor file(mkostemp(draft.data(), O_CLOEXEC));
    if (!file) return fail_call("write", path);

    Result<> written = write_all(file.get(), text, path);
    if (written && (fchmod(file.get(), mode) != 0 || fsync(file.get()) != 0 ||
                    std::rename(draft.c_str(), path.c_str()) != 0)) {
        written = fail_call("write", path);
    }
    if (!written) unlink(draft.c_str());
    return written;
}

}  // namespace

Result<> write_output(const std::optional<std::string>& path, std::string_view text,
                      std::optional<mode_t> mode) {
    if (!path || path == "-") {
        print(text);
        return {};
    }
    // Root must neither follow a link that a user has laid nor replace a device.
    if (struct stat status{}; lstat(path->c_str(), &status) == 0 && !S_ISREG(status.st_mode)) {
        return fail(*path + " is not a regular file; give -o a file's name, or - for stdout");
    }
    const auto written = replace(*path, text, mode.value_or(usual_mode()));
    if (written) return {};
    return fail(written.error().message + "; give -o a file in a folder that you can write");
}

}  // namespace highwater::cli
