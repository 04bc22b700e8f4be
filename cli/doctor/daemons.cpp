// slurmd and Highwater's helpers, as they run now.
#include <fmt/core.h>

#include <thread>

#include "cli/doctor/checks.hpp"
#include "cli/shell/table.hpp"
#include "common/base/text.hpp"
#include "common/render/format.hpp"

namespace highwater::doctor {
namespace {

using cli::Process;

// slurmd's MAX_THREADS: with that many busy, it takes no more requests.
constexpr std::uint64_t most_threads = 256;

Check check_threads(const Process& slurmd) {
    const std::string finding =
        fmt::format("pid {} has {} of its {} threads", slurmd.pid, slurmd.threads, most_threads);
    if (slurmd.threads < most_threads * 3 / 4) return {Level::ok, "slurmd", finding};
    return {
        Level::failed, "slurmd", finding + ", and stops answering at the last",
        fmt::format(
            "Find what they wait for with 'ps -L -o wchan:32,comm -p {}'. It is often a slurmstepd "
            "that hangs on a file system, or a stream of sstat calls. Then restart slurmd.",
            slurmd.pid)};
}

// slurmd loads its plugins once, at its start, and only then learns that one has an Epilog hook.
std::optional<Check> check_loaded(const Context& context, const Process& slurmd) {
    const std::string maps = context.processes.read(slurmd.pid, "maps").value_or("");
    if (maps.empty()) return std::nullopt;  // only root may look
    const auto maps_have = [&](std::string_view file, std::string_view ending) {
        return maps.find(fmt::format("/{}{}", file, ending)) != std::string::npos;
    };
    const char* const fix = "Restart slurmd. Running jobs carry on.";
    if (context.site.spank_line && !maps_have(spank_file, "")) {
        return Check{Level::failed, "slurmd",
                     fmt::format("pid {} has not loaded {}", slurmd.pid, spank_file), fix};
    }
    if (maps_have(spank_file, " (deleted)") || maps_have(gather_file, " (deleted)")) {
        return Check{Level::note, "slurmd",
                     fmt::format("pid {} runs a plugin that has since been replaced", slurmd.pid),
                     fix};
    }
    return std::nullopt;
}

struct Helper {
    pid_t pid = 0;
    bool writer = false;
    std::optional<pid_t> stepd;
};

// Empty if the helper works, or has ended.
std::string fault_of(const Helper& helper, const cli::ProcessTable& processes) {
    const auto process = processes.find(helper.pid);
    if (!process || process->state == 'Z') return {};
    if (process->state == 'D') return "hangs in the kernel";
    if (process->state == 'T') return "is stopped";
    if (helper.writer)
        return processes.age_of(helper.pid) > 5min ? "has been writing for over 5 minutes" : "";
    return helper.stepd && !processes.find(*helper.stepd) ? "has outlived its slurmstepd" : "";
}

std::vector<Helper> helpers_among(const std::vector<Process>& named,
                                  const cli::ProcessTable& processes) {
    std::vector<Helper> helpers;
    for (const Process& process : named) {
        if (process.user != 0) continue;
        auto words = processes.command_line(process.pid).value_or(std::vector<std::string>{});
        words.resize(4);  // the program, its role, its version, and the slurmstepd that it serves
        helpers.push_back({process.pid, words[1] == "write", parse_number<pid_t>(words[3])});
    }
    return helpers;
}

}  // namespace

Checks check_slurmd(const Context& context) {
    const auto daemons = context.processes.daemons("slurmd");
    if (!daemons) return {{Level::note, "slurmd", daemons.error().message}};
    if (daemons->empty()) {
        return {{Level::note, "slurmd", "slurmd is not running",
                 "If this is a compute node, start it."}};
    }
    Checks checks;
    for (const Process& slurmd : *daemons) {
        checks.push_back(check_threads(slurmd));
        if (auto stale = check_loaded(context, slurmd)) checks.push_back(std::move(*stale));
    }
    return checks;
}

Checks check_helpers(const Context& context, Milliseconds watch_time) {
    const cli::ProcessTable& processes = context.processes;
    const auto named = processes.named("highwater-helper");
    if (!named) return {{Level::note, "helpers", named.error().message}};
    auto suspects = helpers_among(*named, processes);
    const std::size_t running = suspects.size();

    for (const auto end = Clock::now() + watch_time;; std::this_thread::sleep_for(50ms)) {
        std::erase_if(suspects,
                      [&](const Helper& each) { return fault_of(each, processes).empty(); });
        if (suspects.empty() || Clock::now() >= end) break;
    }
    Checks checks;
    for (const Helper& helper : suspects) {
        const std::string fault = fault_of(helper, processes);
        if (fault.empty()) continue;
        checks.push_back({Level::failed, "helpers", fmt::format("helper {} {}", helper.pid, fault),
                          fmt::format("Run 'kill -KILL {0}', which harms no job. If it stays, a "
                                      "file system is frozen or "
                                      "hung, and /proc/{0}/stack says which kind.",
                                      helper.pid)});
    }
    if (checks.empty())
        checks.push_back(
            {Level::ok, "helpers", counted(running, "helper") + " running, none stuck"});
    return checks;
}

}  // namespace highwater::doctor
