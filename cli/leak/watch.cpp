#include "cli/leak/watch.hpp"
#include <fmt/core.h>
#include <csignal>
#include <cstdio>
#include <thread>
#include "cli/leak/job_count.hpp"
#include "cli/leak/process.hpp"
#include "cli/leak/report.hpp"
#include "cli/leak/sample_file.hpp"
#include "cli/node/site.hpp"

namespace highwater::leak {
namespace {

volatile std::sig_atomic_t interrupted = 0;

// The name that follows -N on slurmd's command line, or else this host's.
std::string node_of(const std::vector<std::string>& words) {
    for (std::size_t at = 1; at < words.size(); ++at) {
        if (words[at] == "-N" && at + 1 < words.size()) return words[at + 1];
        if (words[at].starts_with("-N") && words[at].size() > 2) return words[at].substr(2);
    }
    return node_name();
}

struct Watch {
    const WatchOptions& options;
    const Criteria& criteria;
    SampleFile saved;
    std::optional<pid_t> pid = parse_number<pid_t>(options.process);
    cli::ProcessTable processes = cli::ProcessTable();
    std::string subject = {};
    bool has_complained = false;

    // The error's code is ESRCH if the process is not running.
    [[nodiscard]] Result<cli::Process> locate() const {
        const auto missing = [](std::string message) {
            return fail(Error{std::move(message), ESRCH});
        };
        if (pid) {
            if (auto process = processes.find(*pid)) return *process;
            return missing(fmt::format("no process has pid {}; see ps", *pid));
        }
        const auto found = processes.daemons(options.process);
        if (!found) return fail(found.error());
        std::vector<std::string> pids;
        for (const cli::Process& process : *found) {
            const bool as_before =
                !saved.samples.empty() && saved.samples.back().pid == process.pid;
            if (as_before || found->size() == 1) return process;
            pids.push_back(std::to_string(process.pid));
        }
        return missing(pids.empty() ? "no process is called " + options.process +
                                          "; start it, or give the name or pid of another"
                                    : "several processes are called " + options.process +
                                          "; give one of the pids " + joined(pids, ", "));
    }

    // The running total at `now`, which carries on from the sample `last`. It is unknown for a
    // daemon that is not Slurm's.
    [[nodiscard]] Result<Figure> total_jobs(const cli::Process& process, const Sample& last,
                                            double now) const {
        if (options.jobs) return static_cast<double>(*options.jobs);
        if (options.jobs_command) return count_by_command(*options.jobs_command);
        if (criteria.axis == Axis::time) return Figure();
        const double from = last.time.value_or(now);
        const auto add = [&](double ended) { return Figure(last.jobs.value_or(0) + ended); };
        if (process.name == "slurmctld" || process.name == "slurmdbd")
            return count_by_sacct("", from, now).map(add);
        if (process.name != "slurmd") return Figure();

        const std::string node =
            node_of(processes.command_line(process.pid).value_or(std::vector<std::string>{}));
        if (!processes.has_mapped(process.pid, "spank_highwater.so") || exists(off_switch)) {
            return count_by_sacct(node, from, now).map(add);
        }
        const std::string dir =
            options.dir ? *options.dir : for_node(cli::this_site().settings, node).dir;
        return count_in_state_folder(dir, from, now).map(add);
    }

    Result<> take_sample() {
        const auto process = locate();
        auto sample = process.and_then(
            [&](const auto& found) { return sample_process(processes, found.pid); });
        if (!sample) return fail(sample.error());

        Sample last;  // the latest of this run that has a count
        for (auto at = saved.samples.rbegin(); at != saved.samples.rend() && !last.jobs; ++at) {
            if (restarted(*at, *sample)) break;
            if (at->jobs) last = *at;
        }
        auto total = total_jobs(*process, last, sample->time.value_or(0));
        if (total && *total && *total < last.jobs) {
            total = fail(fmt::format("the count fell from {} to {}; give a running total",
                                     last.jobs.value_or(0), total->value_or(0)));
        }
        // A wrong option stops the watch at once. A later failure costs only that count.
        if (!total && subject.empty() && (options.jobs || options.jobs_command))
            return fail(total.error());
        if (!total && !std::exchange(has_complained, true)) {
            cli::complain("samples go without a count of jobs, because " + total.error().message);
        }
        sample->jobs = total.value_or(Figure());
        subject = fmt::format("{} (pid {})", process->name, process->pid);
        return saved.add(*sample);
    }
};

// On a terminal one line is rewritten. A log gets a line when the verdict changes.
class Progress {
public:
    void show(const Diagnosis& so_far) {
        if (const std::string warning = warning_for(so_far); !warning.empty() && !warned_) {
            fmt::print(stderr, "{}{}\n", erase_, warning);
            warned_ = true;
        }
        const std::pair state(so_far.restarts, so_far.verdict);
        const bool first = !std::exchange(started_, true);
        if (std::exchange(shown_, state) != state || first || rewrites_) {
            fmt::print(stderr, "{}{}{}", erase_, progress_text(so_far), rewrites_ ? "" : "\n");
        }
    }
    void clear() const { fmt::print(stderr, "{}", erase_); }

private:
    bool rewrites_ = isatty(STDERR_FILENO) != 0 && environment("TERM") != "dumb";
    const char* erase_ = rewrites_ ? "\r\033[K" : "";
    std::pair<std::size_t, Verdict> shown_{};
    bool started_ = false;  // with an optional `shown_`, GCC 12 warns of an uninitialised read
    bool warned_ = false;
};

void sleep_unless_interrupted(Clock::time_point until) {
    while (interrupted == 0 && Clock::now() < until) {
        std::this_thread::sleep_until(std::min(until, Clock::now() + 200ms));
    }
}

Result<> keep_watching(Watch& watch) {
    // Ctrl-C ends the watch with a report, and a second one without.
    struct sigaction action {};
    action.sa_handler = [](int) { interrupted = 1; };
    action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
    for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);

    const auto& duration = watch.options.duration;
    fmt::print(stderr, "Watching {} every {} {}. Ctrl-C reports on what there is.\n",
               printable(watch.subject, Charset::ascii), duration_text(watch.options.interval),
               duration ? "for " + duration_text(*duration) : "until it is steady or leaking");
    Progress progress;

    const auto end = duration ? Clock::now() + *duration : Clock::time_point::max();
    Result<> outcome;
    while (outcome && Clock::now() < end) {
        const auto next = std::min(Clock::now() + watch.options.interval, end);
        if (const auto so_far = diagnose(watch.saved.samples, watch.criteria)) {
            progress.show(*so_far);
            const Verdict verdict = so_far->verdict;
            if (!duration && (verdict == Verdict::steady || verdict == Verdict::leaking)) break;
        }
        sleep_unless_interrupted(next);
        if (interrupted != 0) break;
        outcome = watch.take_sample();
        // A daemon that is known by its name may be restarting.
        if (!outcome && outcome.error().code == ESRCH && !watch.pid) outcome = {};
    }
    progress.clear();
    if (outcome || outcome.error().code != ESRCH) return outcome;
    cli::complain(watch.subject + " has ended");
    return {};
}

}  // namespace

Result<NamedSamples> watch(const WatchOptions& options, const Criteria& criteria) {
    auto saved = options.save ? SampleFile::open(*options.save) : SampleFile();
    if (!saved) return fail(saved.error());
    Watch watched{options, criteria, std::move(*saved)};
    auto outcome = watched.take_sample();
    if (outcome && !options.once) outcome = keep_watching(watched);
    if (!outcome) return fail(outcome.error());
    return NamedSamples{watched.subject, std::move(watched.saved.samples)};
}

}  // namespace highwater::leak
