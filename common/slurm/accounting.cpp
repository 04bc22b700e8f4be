#include "common/slurm/accounting.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <random>

#include "common/base/program.hpp"
#include "common/base/text.hpp"
#include "common/slurm/job_id.hpp"

namespace highwater {
namespace {

using Text = std::string_view;

// In the order of SacctParser::fields.
struct Row {
    Text id, raw_id, state, start, end, elapsed, nodes, tasks, allocated, uid, node_list;
    Text in_max, in_max_node, in_total, out_max, name;
};

std::optional<Row> parse_row(Text line, Text delimiter) {
    Row row;
    for (Text* cell : {&row.id, &row.raw_id, &row.state, &row.start, &row.end, &row.elapsed,
                       &row.nodes, &row.tasks, &row.allocated, &row.uid, &row.node_list,
                       &row.in_max, &row.in_max_node, &row.in_total, &row.out_max}) {
        const auto end = line.find(delimiter);
        if (end == Text::npos) return std::nullopt;
        *cell = line.substr(0, end);
        line.remove_prefix(end + delimiter.size());
    }
    row.name = line;
    return row;
}

// From a list such as "cpu=00:00:01,mem=2048".
Text tres(Text list, Text name) {
    while (!list.empty()) {
        Text item = take_until(list, ',');
        if (take_until(item, '=') == name) return item;
    }
    return {};
}

// Usage is in bare bytes. Slurm stores 0 for a task that ended before its first poll.
std::optional<Bytes> tres_size(Text list, Text name) {
    const Text text = tres(list, name);
    const auto count = parse_number(text);
    const auto size = count ? Bytes{*count} : parse_size(text);
    return size > Bytes{} ? size : std::nullopt;
}

// "Unknown" and "None" stand for times that have not come.
std::optional<WallTime> parse_time(Text text) {
    const auto seconds = parse_number<std::uint32_t>(text);
    if (!seconds) return std::nullopt;
    return WallTime(std::chrono::seconds(*seconds));
}

std::uint32_t at_least_one(Text text) {
    return std::max(1U, parse_number<std::uint32_t>(text).value_or(1));
}

StepFigures parse_figures(Text in_max, Text in_max_node, Text in_total, Text out_max) {
    const auto node = tres_size(in_max, "fs/mem_node");
    return {.task = tres_size(in_max, "mem"),
            .low = tres_size(in_max, "fs/mem_low"),
            .high = tres_size(in_max, "fs/mem_high"),
            .pss = tres_size(in_max, "fs/mem_pss"),
            .charged = tres_size(out_max, "mem"),
            .all_tasks = tres_size(in_total, "mem"),
            .node = node,
            .fullest_node = std::string(tres(in_max_node, node ? "fs/mem_node" : "mem"))};
}

Allocation parse_allocation(Row row) {
    return {.state = std::string(take_until(row.state, ' ')),
            .started = parse_time(row.start),
            .ended = parse_time(row.end),
            .nodes = at_least_one(row.nodes),
            .memory = tres_size(row.allocated, "mem")};
}

AccountedJob parse_job(const Row& row) {
    AccountedJob job{parse_allocation(row), {}, {}, {}};
    job.elapsed = std::chrono::seconds(parse_number<std::uint32_t>(row.elapsed).value_or(0));

    JobFacts& facts = job.facts;
    facts.id = parse_number<std::uint32_t>(row.raw_id).value_or(0);
    facts.node = row.node_list;
    facts.uid = parse_number<uid_t>(row.uid).value_or(0);
    facts.name = row.name;
    facts.node_count = job.nodes;
    facts.requested = job.memory_per_node();

    // The tasks of an array that have yet to start share one row, such as "123_[4-9]".
    const auto id = JobId::parse(row.id).value_or(JobId{});
    facts.array_task = id.array_task;
    facts.het_offset = id.het_offset;
    if (id.array_task) facts.array_id = id.number;
    if (id.het_offset) facts.het_leader = id.number;
    return job;
}

// sacct escapes nothing, so only a delimiter that nobody can foresee keeps a name in its cell.
std::string random_delimiter() {
    std::random_device random;
    return fmt::format("|{:08x}{:08x}|", random(), random());
}

Error with_cure(const Error& error) {
    const auto says = [&](Text part) { return error.message.find(part) != std::string::npos; };
    Text cure = "check that slurmdbd is up, with 'sacctmgr show cluster', and try again";
    if (error.code == ENOENT) {
        cure = "add Slurm's commands to PATH";
    } else if (error.code == ETIMEDOUT) {
        cure = "slurmdbd is slow or down, so try later or raise --timeout";
    } else if (says("disabled")) {
        cure = "without slurmdbd, use the job's own node or a file from --mem-report=FILE";
    } else if (says("time spec") || says("date range") || says("Start time")) {
        cure = "give --since a recent date such as 2025-01-31, or an age such as 7d";
    } else if (says("user id")) {
        cure = "check the name given to --user";
    } else if (says("configuration")) {
        cure = "run this on a host of the cluster, or set SLURM_CONF";
    }
    return {fmt::format("cannot read Slurm's accounting, as {}; {}",
                        error.code == ENOENT ? "sacct was not found" : error.message, cure),
            error.code};
}

}  // namespace

std::optional<Bytes> Allocation::memory_per_node() const {
    if (!memory) return std::nullopt;
    return rounded_up(*memory / nodes, mib(1));
}

void SacctParser::add_line(Text line) {
    const auto row = parse_row(line, delimiter_);
    if (!row) {
        constexpr std::size_t longest_name = 4096;
        if (job_ && job_->steps.empty() && job_->facts.name->size() < longest_name) {
            job_->facts.name->append("\n").append(line);
        }
        return;
    }
    const auto dot = row->id.find('.');
    if (dot == Text::npos) {
        finish();
        job_ = parse_job(*row);
    } else if (job_) {
        job_->steps.push_back(
            {parse_allocation(*row), std::string(row->id.substr(dot + 1)), at_least_one(row->tasks),
             parse_figures(row->in_max, row->in_max_node, row->in_total, row->out_max)});
    }
}

void SacctParser::finish() {
    if (job_) take_(std::move(*job_));
    job_.reset();
}

Result<> for_each_accounted_job(const std::vector<std::string>& selection, Milliseconds time_limit,
                                const JobHandler& take) {
    const std::string delimiter = random_delimiter();
    Program sacct{{"sacct", "--noheader", "--parsable2", "--noconvert", "--delimiter=" + delimiter,
                   fmt::format("--format={}", SacctParser::fields)},
                  time_limit,
                  {"SLURM_TIME_FORMAT=%s"}};
    sacct.words.insert(sacct.words.end(), selection.begin(), selection.end());

    SacctParser parser(delimiter, take);
    const auto ran = for_each_line(sacct, [&](Text line) { parser.add_line(line); });
    if (!ran) return fail(with_cure(ran.error()));
    parser.finish();
    return {};
}

Result<> add_running_steps(AccountedJob& job, Milliseconds time_limit) {
    const Program sstat{{"sstat", "--noheader", "--parsable2", "--noconvert", "--allsteps",
                         "--format=JobID,TRESUsageInMax,TRESUsageInMaxNode,TRESUsageOutMax",
                         fmt::format("--jobs={}", job.facts.id)},
                        time_limit};
    return for_each_line(sstat, [&](Text line) {
        // For an array's own id, sstat lists the steps of all its tasks.
        const auto id = JobId::parse(take_until(line, '|'));
        if (!id || !id->names(job.facts)) return;
        const auto step = std::ranges::find(job.steps, id->step, &AccountedStep::id);
        if (step == job.steps.end() || !step->running()) return;

        // sstat's total is of the present values, not of the peaks, so it bounds nothing.
        const Text in_max = take_until(line, '|');
        const Text in_max_node = take_until(line, '|');
        step->figures = parse_figures(in_max, in_max_node, "", line);
    });
}

Error no_such_job(Text id) {
    return {fmt::format(
        "Slurm's accounting has no job {} that you may see; check the id with sacct", id)};
}

}  // namespace highwater
