// Are the files where Slurm will look, and built for this Slurm?
#include <fmt/core.h>

#include "cli/doctor/checks.hpp"
#include "common/base/file.hpp"
#include "common/base/text.hpp"

namespace highwater::doctor {
namespace {

constexpr const char* reinstall =
    "Install Highwater's package for this Slurm, or rebuild it against this "
    "Slurm's headers and run 'meson install'.";

std::string plugin_folders(const Context& context) {
    return context.site.slurm_conf.value("PluginDir").value_or(context.installed.plugins);
}

std::optional<std::string> locate(const Context& context, const std::string& file) {
    if (file.starts_with('/')) return exists(file) ? std::optional(file) : std::nullopt;
    const std::string folders = plugin_folders(context);
    for (const std::string_view folder : split(folders, ':')) {
        if (std::string path = fmt::format("{}/{}", folder, file); exists(path)) return path;
    }
    return std::nullopt;
}

// Slurm wants the same patch level of an accounting plugin, and the same release of a SPANK plugin.
Check check_plugin(const Context& context, std::string_view name, const std::string& file,
                   bool used, bool exact) {
    const Level bad = used ? Level::failed : Level::note;
    const auto path = locate(context, file);
    if (!path) {
        const std::string place = file.starts_with('/') ? "there" : "in " + plugin_folders(context);
        const bool elsewhere = exists(context.installed.plugins + "/" + file);
        return {bad, name, fmt::format("{} is not {}", file, place),
                elsewhere ? "Add " + context.installed.plugins + " to PluginDir in slurm.conf."
                          : reinstall};
    }
    auto image = read_file(*path, mib(256));
    if (!image) return {bad, name, image.error().message, "Run: chmod a+r " + *path};
    const auto built = built_for(std::move(*image));
    if (!built) return {bad, name, *path + " is not a Slurm plugin, or is damaged", reinstall};

    const std::string finding = fmt::format("{} is built for Slurm {}", *path, built->text());
    if (!context.slurm || built == context.slurm) return {Level::ok, name, finding};
    const bool loads =
        !exact && built->year == context.slurm->year && built->month == context.slurm->month;
    return {loads ? Level::note : bad, name,
            fmt::format("{}, but this is {}, which {} it", finding, context.slurm->text(),
                        loads ? "still loads" : "refuses"),
            reinstall};
}

Check check_file(std::string_view name, const std::string& path, int use) {
    if (access(path.c_str(), use) == 0) return {Level::ok, name, path};
    return {Level::failed, name, fail_call(use == X_OK ? "run" : "read", path).value().message,
            reinstall};
}

}  // namespace

Checks check_installation(const Context& context) {
    const auto& line = context.site.spank_line;
    return {context.slurm ? Check{Level::ok, "slurm", "Slurm " + context.slurm->text()}
                          : Check{Level::failed, "slurm",
                                  "neither 'slurmd -V' nor 'sinfo -V' gives a version",
                                  "Install Slurm, or add its folders to PATH."},
            check_plugin(context, "gather-plugin", std::string(gather_file),
                         context.uses_gather_plugin(), true),
            check_plugin(context, "spank-plugin", line ? line->words[1] : std::string(spank_file),
                         line.has_value(), false),
            check_file("library", context.installed.library, R_OK),
            check_file("helper", context.installed.helper, X_OK)};
}

}  // namespace highwater::doctor
