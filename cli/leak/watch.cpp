#include "cli/leak/watch.hpp"

#include <fmt/core.h>

#include "cli/leak/probe.hpp"
#include "cli/shell/terminal.hpp"
#include "common/base/text.hpp"
#include "common/slurm/site.hpp"

namespace highwater::leak {

Watch::Watch(Target target, Journal journal)
    : target_(std::move(target)), journal_(std::move(journal)) {}

Result<cli::Process> Watch::locate() const {
    if (target_.pid) {
        if (auto process = processes_.find(*target_.pid)) return *process;
        return fail(Error{fmt::format("no process has pid {}; see ps", *target_.pid), ESRCH});
    }
    const auto found = processes_.daemons(target_.name);
    if (!found) return fail(found.error());
    if (found->empty()) {
        return fail(
            Error{fmt::format("no process is called {}; start it, or give the name or pid of "
                              "another",
                              target_.name),
                  ESRCH});
    }
    if (found->size() == 1) return found->front();

    std::vector<std::string> pids;
    for (const cli::Process& process : *found) {
        if (!samples().empty() && samples().back().pid == process.pid) return process;
        pids.push_back(std::to_string(process.pid));
    }
    return fail(Error{fmt::format("several processes are called {}; give one of the pids {}",
                                  target_.name, joined(pids, ", ")),
                      ESRCH});
}

JobCounter Watch::counter_for(const cli::Process& process) const {
    if (target_.counter || !target_.counts_jobs) return target_.counter;
    if (process.name == "slurmctld" || process.name == "slurmdbd") return count_by_sacct("");
    if (process.name != "slurmd") return {};

    const auto words = processes_.command_line(process.pid).value_or(std::vector<std::string>{});
    const auto named = node_argument(words);
    std::string node = named ? *named : node_name();
    if (!processes_.has_mapped(process.pid, "spank_highwater.so") || exists(off_switch)) {
        return count_by_sacct(std::move(node));
    }
    const auto& dir = target_.dir;
    return count_in_state_folder(dir ? *dir : for_node(read_site().settings, node).dir);
}

Result<> Watch::count_jobs(const cli::Process& process, Sample& sample) {
    const JobCounter counter = counter_for(process);
    if (!counter) return {};
    const Sample* last = nullptr;
    for (auto at = samples().rbegin(); at != samples().rend() && last == nullptr; ++at) {
        if (restarted(*at, sample)) break;
        if (at->jobs) last = &*at;
    }

    auto count = counter(last, sample.time.value_or(0));
    if (count && last != nullptr && last->jobs > *count) {
        count = fail(
            fmt::format("the count fell from {} to {}; give a running total", *last->jobs, *count));
    }
    if (count) sample.jobs = *count;
    if (count || has_complained_) return {};
    if (target_.counter && subject_.empty()) return fail(count.error());
    cli::complain("samples go without a count of jobs, because " + count.error().message);
    has_complained_ = true;
    return {};
}

Result<> Watch::take_sample() {
    const auto process = locate();
    if (!process) return fail(process.error());
    auto sample = probe(processes_, process->pid);
    if (!sample) return fail(sample.error());
    if (auto counted = count_jobs(*process, *sample); !counted) return counted;
    subject_ = fmt::format("{} (pid {})", process->name, process->pid);
    return journal_.add(*sample);
}

}  // namespace highwater::leak
