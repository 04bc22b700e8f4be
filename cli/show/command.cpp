#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <set>

#include "cli/jobs/records.hpp"
#include "cli/node/site.hpp"
#include "cli/options.hpp"
#include "cli/shell/table.hpp"
#include "cli/shell/terminal.hpp"
#include "cli/show/accounted_report.hpp"
#include "cli/show/export.hpp"
#include "common/advice/series.hpp"
#include "common/slurm/accounting.hpp"

namespace highwater::cli {
namespace {

struct ShowOptions {
    std::optional<std::string> job;
    std::string format = "text";
    std::string from;  // empty: whichever source has the job
    Milliseconds timeout = 20s;
    std::optional<std::string> dir;
};

class Show {
public:
    Show(const ShowOptions& options, Target target)
        : options_(options), target_(std::move(target)) {
        if (options.format != "text") {
            notation_ = options.format == "json" ? Notation::json : Notation::env;
        }
    }

    Result<> run() const {
        const std::string& from = options_.from;
        if (!target_.id) {
            if (!from.empty()) return fail("--from is for a job id, not a file; leave it out");
            return read_record_file(target_.file).and_then([&](const FoundRecord& found) {
                return show_record(found, "file");
            });
        }
        if (from == "accounting") return show_accounting();

        const std::string dir = state_folder(options_.dir);
        const auto found = find_on_node(dir, *target_.id);
        if (!found) return fail(found.error());
        if (from == "node" && !*found) {
            return fail(
                fmt::format("job {} has no record in {}; try its own node, or leave --from out",
                            target_.id->job_text(), dir));
        }
        // A step that is not in the record may have run on another node.
        if (from.empty() && (!*found || !find_step((*found)->record, target_.step()))) {
            return show_accounting();
        }
        auto shown = show_record(**found, "node");
        if (shown && accounting_follows((*found)->record)) {
            print("\n");
            if (const auto rest = show_accounting(); !rest) complain(rest.error().message);
        }
        return shown;
    }

private:
    // A node knows only itself and one run, and a person wants the advice for the whole job.
    [[nodiscard]] bool accounting_follows(const Record& record) const {
        return target_.id && options_.from.empty() && !notation_ &&
               (record.job.node_count > 1U || record.job.restart_count > 0U);
    }

    Result<> show_record(const FoundRecord& found, std::string_view origin) const {
        const Record& record = found.record;
        const auto step = find_step(record, target_.step());
        if (!step) return fail(step.error());
        if (notation_) {
            const JobRecord job = JobRecord::of(record, found.live);
            const Suggestion suggestion = origin == "node" ? suggestion_for_node(record, found.live)
                                                           : suggestion_of(advise(job));
            print(exported({job, *step, std::string(origin), suggestion}, *notation_));
            return {};
        }
        Lines lines = report_lines(record, *step, charset_, found.live);
        if (accounting_follows(record) && lines.back().starts_with("  next time")) lines.pop_back();
        const auto add = [&](std::string_view label, const std::string& text) {
            lines.push_back(labelled(label, printable(text, charset_)));
        };
        if (const auto& now = record.usage.latest; found.live && now && *step == nullptr) {
            add("now", fmt::format("running, and needs {}", size_text(now->held.need())));
        }
        if (record.job.name) {
            add("job", fmt::format("{} '{}'", JobId::of(record.job).job_text(), *record.job.name));
        }
        add("source", (origin == "file" ? "the file " : "this node's record, ") + found.path);
        print_report(lines);
        return {};
    }

    struct Accounted {
        std::vector<JobRecord> runs;     // more than one if the job was requeued
        std::set<std::uint32_t> family;  // with the rest of its array or heterogeneous job
    };

    Result<Accounted> ask_accounting() const {
        const JobId& id = *target_.id;
        const RunQuery query{
            .ids = {id.job_text()}, .time_limit = options_.timeout, .with_running_steps = id};
        Accounted found;
        const auto asked = for_each_run(query, SiteHabits::of(this_site()), [&](JobRecord&& run) {
            found.family.insert(run.facts().id);
            if (id.names(run.facts()) && !run.largest().steps.empty()) {
                found.runs.push_back(std::move(run));
            }
        });
        if (!asked) return fail(asked.error());
        if (found.family.empty()) return fail(no_such_job(id.job_text()));
        if (!found.runs.empty()) return found;
        return fail(fmt::format("job {} has not run a step; {}", id.job_text(),
                                found.family.size() > 1 ? "for an array use 'highwater advise'"
                                                        : "ask again once it has"));
    }

    static std::optional<Advice> advise_on_runs(const std::vector<JobRecord>& runs) {
        if (runs.size() == 1 || runs.back().running) return advise(runs.back());
        Series series;
        for (const JobRecord& run : runs) series.add("", run, advise(run));
        const auto highest = series.advice();
        return highest ? std::optional(highest->advice) : std::nullopt;
    }

    Result<> show_accounting() const {
        const auto found = ask_accounting();
        if (!found) return fail(found.error());
        const JobRecord& job = found->runs.back();
        const auto step = find_step(job.largest(), target_.step());
        if (!step) {
            return fail(fmt::format("job {} has no step {}; leave the step out to list them",
                                    target_.id->job_text(), target_.step()));
        }
        const auto advice = advise_on_runs(found->runs);
        if (notation_) {
            print(exported({job, *step, "accounting", suggestion_of(advice)}, *notation_));
            return {};
        }
        Lines lines = accounted_lines(job, *step, advice, charset_);
        if (const std::size_t earlier = found->runs.size() - 1; earlier > 0) {
            const auto killed = std::count_if(found->runs.begin(), found->runs.end() - 1,
                                              std::mem_fn(&JobRecord::out_of_memory));
            lines.push_back(labelled(
                "requeued", fmt::format("the advice also weighs {}, of which {} ran out of memory",
                                        counted(earlier, "earlier run"), killed)));
        }
        const JobFacts& facts = job.facts();
        if (found->family.size() > 1 && facts.array_id) {
            lines.push_back(labelled(
                "array", fmt::format("'highwater advise {}' covers every task", *facts.array_id)));
        } else if (found->family.size() > 1 && facts.het_leader) {
            lines.push_back(
                labelled("components", fmt::format("{0}+0 to {0}+{1}, each with its own --mem",
                                                   *facts.het_leader, found->family.size() - 1)));
        }
        lines.push_back(labelled("source", "Slurm's accounting"));
        print_report(lines);
        return {};
    }

    const ShowOptions& options_;
    Target target_;
    std::optional<Notation> notation_;
    Charset charset_ = standard_output().charset;
};

Result<Status> run_show(const ShowOptions& options) {
    const auto target = target_of(options.job);
    if (!target) return fail(target.error());
    return Show(options, *target).run().map([] { return Status::fine; });
}

}  // namespace

Action declare_show(CLI::App& command) {
    command.description("What a running or finished job needed, and what to ask for next time");
    command.footer(
        "Examples:\n"
        "  highwater show 123\n"
        "  highwater show 123_4.0 --format=json\n"
        "  eval \"$(highwater show --from=node --format=env)\"    # in an Epilog");
    const auto options = std::make_shared<ShowOptions>();
    add_job(command, options->job);
    add_choice(command, "--format", options->format, "text (the default), json or env",
               {"text", "json", "env"})
        ->type_name("FORMAT");
    add_choice(command, "--from", options->from, "Use only this: node or accounting",
               {"node", "accounting"})
        ->type_name("SOURCE");
    add_timeout(command, options->timeout);
    add_dir(command, options->dir);
    return [options] { return run_show(*options); };
}

}  // namespace highwater::cli
