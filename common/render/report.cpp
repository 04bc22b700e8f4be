#include "common/render/report.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "common/advice/suggestion.hpp"
#include "common/base/text.hpp"
#include "common/render/advice_text.hpp"
#include "common/render/headline.hpp"

namespace highwater {
namespace {

class Report {
public:
    Report(const Record& record, const StepRecord* step, Charset charset)
        : record_(record),
          step_(step),
          usage_(step != nullptr ? step->usage : record.usage),
          run_(run_of(record)),
          run_step_(step != nullptr ? run_.step(step->id) : nullptr),
          charset_(charset) {
        // A step reports as it ends, while the script or the session that started it goes on.
        if (step != nullptr && is_srun(step->id)) run_.whole = !step->partial;
        advice_ = advise_on_node(run_, record.policy);
    }

    [[nodiscard]] Lines whole() const {
        Lines lines{printable(headline_of(run_, run_step_), charset_)};
        if (!usage_.need) {
            if (run_.cpu || run_.gpus.given > 0) add_resources(lines);
            return lines;
        }
        add(lines, "killed", killed() ? kills() : "");
        const std::string advice = next_time();
        const Lines more = details(most_memory_lines - lines.size() - (advice.empty() ? 0 : 1));
        lines.insert(lines.end(), more.begin(), more.end());
        add_resources(lines);
        add(lines, "next time", advice);
        return lines;
    }

    [[nodiscard]] Lines details(std::size_t room, std::optional<WallTime> start = {}) const {
        Lines lines;
        add(lines, "over time", over_time(start));
        add(lines, "at peak", at_peak());
        add(lines, "peak by", peak_cause_text(record_, step_, 60, charset_, start));
        const auto others_at = static_cast<std::ptrdiff_t>(lines.size());
        const std::string files = squeezed() ? "" : files_text(record_, usage_);
        add(lines, files.empty() ? "cache" : "files", files.empty() ? cache() : files);
        add(lines, "NUMA", remote_memory());
        add(lines, "bounds", bounds());
        add(lines, "note", caveat());

        // Of eight possible lines, this one gives way.
        Lines others;
        if (lines.size() < room) add(others, "largest", largest());
        lines.insert(lines.begin() + others_at, others.begin(), others.end());
        return lines;
    }

    [[nodiscard]] Lines on_kills() const {
        Lines lines{fmt::format("{} ran out of memory: {}",
                                printable(subject_of(run_, run_step_), charset_), kills())};
        const Usage& full = hit_job_limit() ? record_.usage : usage_;
        add(lines, "just before", filling(full));
        if (full.need) {
            add(lines, "true need",
                fmt::format("at least {}{}; it was cut short there", size_text(full.need->estimate),
                            held_elsewhere(full).empty() ? "" : " for the job"));
        }
        add(lines, "next time", next_time());
        return lines;
    }

private:
    static void add(Lines& lines, std::string_view label, const std::string& text) {
        if (!text.empty()) lines.push_back(fmt::format("  {:<12}{}", label, text));
    }

    // The step of an srun that made its own allocation is the whole job.
    void add_resources(Lines& lines) const {
        const RunStep* step = step_ != nullptr && step_->request.whole_job ? nullptr : run_step_;
        std::string_view label = "gpu";
        for (const std::string& text : gpu_lines(run_, run_.gpus, step, charset_)) {
            add(lines, std::exchange(label, ""), text);
        }
        add(lines, "cpu", cpu_text(run_, step));
        add(lines, "time", time_used_text(run_, step));
    }

    [[nodiscard]] bool killed() const { return usage_.oom_kills > 0U; }
    [[nodiscard]] bool squeezed() const { return !killed() && cache_shortfall(record_.usage); }
    [[nodiscard]] bool hit_job_limit() const {
        return run_step_ != nullptr && run_step_->kills.at_job_limit;
    }

    [[nodiscard]] std::string limit_of(const OomVictim& victim) const {
        if (victim.scope == OomScope::node) return "because the node itself was out of memory";
        std::optional<Bytes> limit = record_.usage.limit;
        if (victim.scope == OomScope::step) {
            limit.reset();
            for (const StepRecord& step : record_.steps) {
                for (const OomVictim& its : step.usage.oom_victims) {
                    if (its.pid == victim.pid) limit = step.usage.limit;
                }
            }
        }
        std::string_view whose = victim.scope == OomScope::step ? "step's" : "job's";
        if (record_.job.id == 0) whose = "cgroup's";
        return fmt::format("at the {} limit{}", whose,
                           limit ? " of " + mem_option_text(*limit) : "");
    }

    [[nodiscard]] std::string kills() const {
        const std::uint64_t count = usage_.oom_kills.value_or(0);
        if (usage_.oom_victims.empty()) {
            return fmt::format("the kernel killed {} process{} that its log does not name", count,
                               count == 1 ? "" : "es");
        }
        const OomVictim& first = usage_.oom_victims.front();
        return fmt::format("the kernel killed '{}' (pid {}){} {}", printable(first.name, charset_),
                           first.pid, count > 1 ? fmt::format(" and {} more", count - 1) : "",
                           limit_of(first));
    }

    // A node's first step can begin well after the job's `start`.
    [[nodiscard]] std::string over_time(std::optional<WallTime> start) const {
        const auto& timeline = usage_.timeline;
        if (timeline.size() < 2) return {};
        const WallTime first = timeline.front().time;
        const bool late = start && first - *start >= 1s;
        return fmt::format("{} {}{}", sparkline(timeline, 40, charset_),
                           late ? duration_text(first - *start) + " to " : "",
                           duration_text(timeline.back().time - (late ? *start : first)));
    }

    [[nodiscard]] std::string at_peak() const {
        if (!usage_.peak || record_.by_sampled_pss()) return {};
        if (killed()) return filling(hit_job_limit() ? record_.usage : usage_);
        std::string text = breakdown_text(usage_.peak->held);
        if (usage_.huge_pages_peak > Bytes{}) {
            text += fmt::format("; also {} of huge pages", size_text(*usage_.huge_pages_peak));
        }
        return text;
    }

    [[nodiscard]] std::string held_elsewhere(const Usage& full) const {
        if (!full.need || !usage_.need) return {};
        const Bytes elsewhere = full.need->estimate - usage_.need->estimate;
        if (elsewhere < std::max(mib(8), full.need->estimate / 20)) return {};
        return fmt::format("; {} of that was held outside this step", size_text(elsewhere));
    }

    // What filled the limit that was hit. The parts add up to it, whoever in the job held them.
    [[nodiscard]] std::string filling(const Usage& full) const {
        if (!full.peak || record_.by_sampled_pss()) return {};
        const Breakdown& held = full.peak->held;
        std::string text = breakdown_text(held);
        Bytes rest = full.limit.value_or(Bytes{}) - held.need();
        const auto take = [&](Bytes most, std::string_view what) {
            const Bytes part = std::min(rest, most);
            if (part >= mib(1)) text += fmt::format(", {} {}", size_text(part), what);
            rest = rest - part;
        };
        const bool job_is_full = &full == &record_.usage;
        const Kills& kills = run_step_ != nullptr ? run_step_->kills : run_.kills;
        if (kills.at_job_limit || kills.at_step_limit) {
            if (job_is_full) take(record_.stepd.value_or(Bytes{}), "slurmstepd");
            take(full.dirty_peak.value_or(Bytes{}), "files yet to be written");
            if (rest > full.limit.value_or(Bytes{}) / 20)
                take(rest, "taken since the last reading");
        }
        return text + held_elsewhere(full);
    }

    // For the job, the step that held the most speaks.
    [[nodiscard]] const StepRecord* main_step() const {
        if (step_ != nullptr || record_.steps.empty()) return step_;
        return &*std::ranges::max_element(record_.steps, {}, [](const StepRecord& step) {
            return step.usage.need ? step.usage.need->estimate : Bytes{};
        });
    }

    // The list is from a scan. If that missed the peak, it would contradict the lines above it.
    [[nodiscard]] std::string largest() const {
        const StepRecord* step = main_step();
        if (step == nullptr) return {};
        const auto& at_peak = step->usage.peak_process;
        const auto same =
            std::ranges::find(step->processes, at_peak ? at_peak->pid : 0, &ProcessRecord::pid);
        const bool missed_peak =
            at_peak
                ? same == step->processes.end() || same->resident < scaled(at_peak->size, 0.95)
                : step->usage.pss_peak < scaled(estimate_of(step->usage).value_or(Bytes{}), 0.9);
        if (missed_peak) return {};

        Lines names;
        for (const ProcessRecord& process : step->processes) {
            const bool made_peak = at_peak && process.pid == at_peak->pid;
            const Bytes size = made_peak ? at_peak->size : process.pss.value_or(process.resident);
            if (names.size() == 3 || size < usage_.need->estimate / 20) break;
            names.push_back(
                fmt::format("{} {}", printable(process.name, charset_), size_text(size)));
        }
        return joined(names, ", ");
    }

    [[nodiscard]] std::string cache() const {
        if (squeezed()) {
            const std::string cure = advice_ && advice_->with_cache
                                         ? "asking for " + mem_option_text(*advice_->with_cache)
                                         : "more memory";
            return fmt::format("squeezed: {} had to be read again; {} may be faster",
                               size_text(*record_.usage.refaulted), cure);
        }
        Bytes most;
        for (const Moment& point : usage_.timeline) most = std::max(most, point.held.cache);
        if (killed() || most < mib(16)) return {};
        return fmt::format("up to {}, not squeezed, and no part of the need", size_text(most));
    }

    [[nodiscard]] std::string remote_memory() const {
        const StepRecord* step = main_step();
        if (step == nullptr || step->remote_numa < std::max(mib(16), usage_.need->estimate / 10)) {
            return {};
        }
        return fmt::format("{} was far from the CPUs that used it; try --mem-bind=local",
                           size_text(*step->remote_numa));
    }

    [[nodiscard]] std::string bounds() const {
        const Need& need = *usage_.need;
        if (!is_uncertain(need)) return {};
        std::string why = usage_.charged_peak ? "cache could have hidden a spike between samples"
                                              : "this kernel keeps no peak between samples";
        if (record_.job.id != 0) why += "; --mem-interval narrows this";
        if (usage_.measured_by == MeasuredBy::probe) {
            why = "memory freed with MADV_FREE may have been used again";
        }
        return fmt::format("{} to {}: {}", size_text(need.low), size_text(*need.high), why);
    }

    [[nodiscard]] std::string caveat() const {
        Lines notes;
        if (record_.by_sampled_pss()) notes.emplace_back(caveat_of(Measurer::pss));
        if (step_ != nullptr ? step_->partial : record_.partial()) {
            notes.emplace_back("partial: a step had not ended when this was saved");
        }
        if (step_ != nullptr ? step_->stale : record_.stale()) {
            notes.emplace_back("stale: some readings did not come in time");
        }
        return joined(notes, "; ");
    }

    [[nodiscard]] std::string next_time() const {
        std::string text = next_time_text(run_, advice_, record_.policy);
        const bool one_of_several = step_ != nullptr && step_->id != "batch" &&
                                    step_->request.share && !step_->request.whole_job;
        if (!one_of_several || !advice_ || advice_->is_minimum || run_.allocation.nodes > 1)
            return text;

        if (const auto own = advise(run_, *run_step_, record_.policy)) {
            return option_text(own->option) + " for this srun";
        }
        const auto steps = record_.steps_omitted +
                           static_cast<std::uint64_t>(std::ranges::count_if(
                               run_.steps, [](const RunStep& step) { return is_srun(step.id); }));
        return text + (steps > 1 ? fmt::format(" covers all {} steps so far", steps)
                                 : " going by this step alone");
    }

    const Record& record_;
    const StepRecord* step_;
    const Usage& usage_;
    Run run_;
    const RunStep* run_step_;
    std::optional<Advice> advice_;
    Charset charset_;
};

}  // namespace

Lines report_lines(const Record& record, const StepRecord* step, Charset charset) {
    return Report(record, step, charset).whole();
}

Lines oom_lines(const Record& record, const StepRecord& step, Charset charset) {
    return Report(record, &step, charset).on_kills();
}

Lines detail_lines(const Record& record, const StepRecord* step, Charset charset, WallTime start) {
    if (!(step != nullptr ? step->usage : record.usage).need) return {};
    return Report(record, step, charset).details(most_memory_lines, start);
}

const StepRecord* step_at_peak(const Record& record) {
    if (record.peak_step) return record.step(*record.peak_step);
    const StepRecord* largest = nullptr;
    const auto& peak = record.usage.peak;
    for (const StepRecord& step : record.steps) {
        const bool running = peak && step.started <= peak->time && peak->time <= step.updated;
        if (running &&
            (largest == nullptr || estimate_of(step.usage) > estimate_of(largest->usage))) {
            largest = &step;
        }
    }
    return record.steps_omitted == 0 ? largest : nullptr;
}

std::string step_text(const StepRecord& step, Charset charset) {
    std::string text = "step " + printable(step.id, charset);
    if (!step.name || step.name == step.id) return text;
    return fmt::format("{} '{}'", text, shortened(*step.name, 30, charset));
}

std::string peak_cause_text(const Record& record, const StepRecord* step, std::size_t width,
                            Charset charset, std::optional<WallTime> start) {
    const Usage& usage = step != nullptr ? step->usage : record.usage;
    Lines parts;
    if (const auto& process = usage.peak_process) {
        parts.push_back(fmt::format(
            "{} (pid {}, {})", shortened(process->command.value_or(process->name), width, charset),
            process->pid, size_text(process->size)));
    }
    if (const StepRecord* its =
            step == nullptr && record.job.id != 0 ? step_at_peak(record) : nullptr) {
        parts.push_back(step_text(*its, charset));
    }
    std::string text = joined(parts, " in ");
    if (!start && !usage.timeline.empty()) start = usage.timeline.front().time;
    if (!text.empty() && usage.peak && start) {
        text += ", after " + duration_text(std::max(usage.peak->time - *start, 0ms));
    }
    return text;
}

std::string breakdown_text(const Breakdown& held) {
    Lines parts{size_text(held.anonymous) + " anonymous"};
    const auto add = [&](Bytes size, std::string_view kind) {
        if (size >= mib(1)) parts.push_back(fmt::format("{} {}", size_text(size), kind));
    };
    add(held.shared, "shared and tmpfs");
    add(held.locked, "locked files");
    add(held.kernel, "kernel");
    add(held.swap, "swapped out");
    return joined(parts, ", ");
}

}  // namespace highwater
