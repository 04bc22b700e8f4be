#include <fmt/core.h>
#include <unistd.h>

#include "cli/jobs/records.hpp"
#include "cli/jobs/whole_job.hpp"
#include "cli/node/site.hpp"
#include "cli/options.hpp"
#include "cli/shell/table.hpp"
#include "cli/shell/terminal.hpp"
#include "cli/show/accounted_report.hpp"
#include "cli/show/export.hpp"
#include "cli/show/nodes_report.hpp"
#include "common/render/advice_text.hpp"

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
        const JobId& id = *target_.id;
        if (from == "accounting") return show_accounting(ask_accounting(id, options_.timeout));
        if (from == "history") {
            const auto accounted = ask_accounting(id, options_.timeout);
            return show_nodes(find_in_history(history(), id, accounted), "history");
        }
        if (!from.empty() && from != "node") return show_nodes(find_in_archive(from, id), "file");

        const std::string dir = state_folder(options_.dir);
        auto found = find_on_node(dir, id);
        if (!found) return fail(found.error());
        if (from == "node") {
            if (*found) return show_record(**found, "node");
            return fail(
                fmt::format("job {} has no record in {}; try its own node, or leave --from out",
                            id.job_text(), dir));
        }
        // A step that is not in the record may have run on another node.
        if (*found && !find_step((*found)->record, id.step)) found->reset();
        if (*found && (notation_ || !(*found)->is_part_of_job()))
            return show_record(**found, "node");
        return show_from_afar(*found);
    }

private:
    static const std::string& history() { return this_site().settings.history; }

    // The history tells the most, if it has every node. Otherwise what there is of the nodes' own
    // records comes first, and accounting gives the rest and the advice.
    Result<> show_from_afar(const std::optional<FoundRecord>& here) const {
        const JobId& id = *target_.id;
        const auto accounted = ask_accounting(id, options_.timeout);
        Result<WholeJob> whole = fail(Error{"", ESRCH});
        if (may_use_history(accounted) && !(here && here->live)) {
            whole = find_in_history(history(), id, accounted);
        }
        const bool usable = whole && NodeSpread::of(whole->job, id.step);
        if (usable && (whole->unrecorded == 0 || !accounted)) return show_nodes(whole, "history");
        if (!whole && whole.error().code != ESRCH && accounted) complain(whole.error().message);
        if (notation_ || (!here && !usable)) return show_accounting(accounted);

        auto shown = here ? show_record(*here, "node", false) : show_nodes(whole, "history", false);
        print("\n");
        if (const auto rest = show_accounting(accounted); !rest) complain(rest.error().message);
        return shown;
    }

    // A script of root's must not act on figures that the job's owner can edit, unless it asks to.
    [[nodiscard]] bool may_use_history(const Result<Accounted>& accounted) const {
        const bool own = !accounted || accounted->runs.back().facts().uid == geteuid();
        return own || (geteuid() == 0 && !notation_);
    }

    Result<> show_nodes(const Result<WholeJob>& whole, std::string_view origin,
                        bool with_advice = true) const {
        if (!whole) return fail(whole.error());
        const auto spread = NodeSpread::of(whole->job, target_.step());
        if (!spread) return fail(spread.error());
        if (notation_) {
            const StepRecord* step = spread->largest->step(target_.step());
            print(exported({whole->job, step, std::string(origin), suggestion_of(whole->advice)},
                           *notation_));
            return {};
        }
        Lines lines = nodes_lines(*whole, *spread, charset_);
        if (whole->advice && with_advice) {
            lines.push_back(labelled("next time", advice_text(*whole->advice)));
            if (!whole->earlier_runs.empty()) {
                lines.push_back(labelled("requeued", whole->earlier_runs));
            }
        }
        const std::string source = origin == "file" ? "the records in " : "its owner's history in ";
        lines.push_back(labelled("source", printable(source + whole->path, charset_)));
        print_report(lines);
        return {};
    }

    Result<> show_record(const FoundRecord& found, std::string_view origin,
                         bool with_advice = true) const {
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
        if (!with_advice && lines.back().starts_with("  next time")) lines.pop_back();
        const auto add = [&](std::string_view label, const std::string& text) {
            lines.push_back(labelled(label, printable(text, charset_)));
        };
        if (const auto& now = record.usage.latest; found.live && now && *step == nullptr) {
            add("now", fmt::format("running, and needs {}", size_text(now->held.need())));
        }
        if (record.job.name) {
            add("job", fmt::format("{} '{}'", record.job.id_text(), *record.job.name));
        }
        if (*step != nullptr && (*step)->name) add("step", *(*step)->name);
        add("source", (origin == "file" ? "the file " : "this node's record, ") + found.path);
        print_report(lines);
        return {};
    }

    Result<> show_accounting(const Result<Accounted>& found) const {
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
        if (const std::string earlier = earlier_runs_text(found->runs); !earlier.empty()) {
            lines.push_back(labelled("requeued", earlier));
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
        "  highwater show 123 --from=/var/log/highwater/n1.jsonl\n"
        "  eval \"$(highwater show --from=node --format=env)\"    # in an Epilog");
    const auto options = std::make_shared<ShowOptions>();
    add_job(command, options->job);
    add_choice(command, "--format", options->format, "text (the default), json or env",
               {"text", "json", "env"})
        ->type_name("FORMAT");
    command
        .add_option("--from", options->from,
                    "Use only this: node, history, accounting or an archive's path")
        ->type_name("SOURCE");
    add_timeout(command, options->timeout);
    add_dir(command, options->dir);
    return [options] { return run_show(*options); };
}

}  // namespace highwater::cli
