#include "sizing/run_output.hpp"

#include <fmt/core.h>

#include <filesystem>

#include "common/base/file.hpp"

namespace highwater {
namespace {

// The run's processes keep writing to the renamed file. A symbolic link stays, and its target is
// renamed. A device or a pipe is left alone.
void rename_to_run(const std::string& file, unsigned run) {
    std::error_code error;
    const auto target = std::filesystem::canonical(file, error);
    if (error || !std::filesystem::is_regular_file(target, error)) return;
    std::filesystem::rename(target, fmt::format("{}.run-{}", target.string(), run), error);
}

}  // namespace

// If several nodes had kills, the first renames the file. The others do not find it, and say
// nothing.
void RunOutput::conclude(const std::string& line) const {
    const auto output = open_file(err, O_WRONLY | O_APPEND | O_NONBLOCK | O_NOCTTY);
    if (keep_as_run) {
        rename_to_run(err, *keep_as_run);
        if (out != err) rename_to_run(out, *keep_as_run);
    }
    if (output) static_cast<void>(write_all(output->get(), "highwater: " + line + "\n", err));
}

}  // namespace highwater
