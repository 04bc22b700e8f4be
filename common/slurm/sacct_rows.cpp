#include "common/slurm/sacct_rows.hpp"

#include <sys/wait.h>

#include <algorithm>

#include "common/base/text.hpp"
#include "common/slurm/job_id.hpp"

namespace highwater {
namespace {

using Text = std::string_view;

// In the order of SacctParser::fields.
struct SacctCells {
    Text id, raw_id, state, exit_code, submit, start, end, elapsed, nodes, tasks, allocated, uid;
    Text node_list, in_max, in_max_node, in_total, out_max, out_max_node, out_min, out_total;
    Text user, account, partition, name, comment, submit_line, requested_cpus, cluster;
};

constexpr auto delimiters_in_row =
    static_cast<std::size_t>(std::ranges::count(SacctParser::fields, ','));

SacctCells named_cells(const std::vector<Text>& cells) {
    SacctCells row;
    auto next = cells.begin();
    for (Text* cell : {&row.id,        &row.raw_id,      &row.state,
                       &row.exit_code, &row.submit,      &row.start,
                       &row.end,       &row.elapsed,     &row.nodes,
                       &row.tasks,     &row.allocated,   &row.uid,
                       &row.node_list, &row.in_max,      &row.in_max_node,
                       &row.in_total,  &row.out_max,     &row.out_max_node,
                       &row.out_min,   &row.out_total,   &row.user,
                       &row.account,   &row.partition,   &row.name,
                       &row.comment,   &row.submit_line, &row.requested_cpus,
                       &row.cluster}) {
        *cell = *next++;
    }
    return row;
}

// From a list such as "cpu=00:00:01,mem=2048".
Text tres(Text list, Text name) {
    for (auto at = list.find(name); at != Text::npos; at = list.find(name, at + 1)) {
        Text rest = list.substr(at + name.size());
        if ((at == 0 || list[at - 1] == ',') && rest.starts_with('=')) {
            rest.remove_prefix(1);
            return take_until(rest, ',');
        }
    }
    return {};
}

// Usage is in bare bytes. Slurm stores 0 for a task that ended before its first poll.
std::optional<Bytes> tres_size(Text list, Text name) {
    const Text text = tres(list, name);
    if (text.empty()) return std::nullopt;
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

StepFigures parse_figures(const SacctCells& row) {
    const auto out = [&](Text name) {
        return OutCells{parse_number(tres(row.out_max, name)),
                        parse_number(tres(row.out_min, name)),
                        parse_number(tres(row.out_total, name))};
    };
    const auto node = tres_size(row.in_max, "fs/mem_node");
    return {.task = tres_size(row.in_max, "mem"),
            .low = tres_size(row.in_max, "fs/mem_low"),
            .high = tres_size(row.in_max, "fs/mem_high"),
            .pss = tres_size(row.in_max, "fs/mem_pss"),
            .charged = tres_size(row.out_max, "mem"),
            .virtual_size = tres_size(row.in_max, "vmem"),
            .all_tasks = tres_size(row.in_total, "mem"),
            .node = node,
            .largest_node = std::string(tres(row.in_max_node, node ? "fs/mem_node" : "mem")),
            .read_and_written = tres_size(row.in_total, "fs/disk").value_or(Bytes{}) +
                                tres_size(row.out_total, "fs/disk").value_or(Bytes{}),
            .cells = read_cells({out("pages"), out("node"), out("vmem"), out("fs/mem_node"),
                                 out("fs/mem_high"), out("fs/mem_low"), out("fs/mem_pss"),
                                 out("gres/gpumem"), out("gres/gpuutil")}),
            .fullest_node = std::string(tres(row.out_max_node, "fs/mem_low"))};
}

// The line also holds the words of the user's own command, so an option counts only if it
// accounts for the memory that was allocated.
std::optional<MemoryOption> option_on_line(Text submit_line, const SacctRow& row) {
    if (submit_line.find("--mem") == Text::npos) return std::nullopt;
    for (const MemoryOption& option : memory_options_in(split(submit_line, ' '))) {
        std::uint32_t units = row.nodes;
        if (option.per != Per::node) units = option.per == Per::cpu ? row.cpus : row.gpus;
        if (option.size * units == row.memory) return option;
    }
    return std::nullopt;
}

SacctRow parse_shared(const SacctCells& cells) {
    Text state = cells.state;
    SacctRow row{.state = std::string(take_until(state, ' ')),
                 .started = parse_time(cells.start),
                 .ended = parse_time(cells.end),
                 .node_list = std::string(cells.node_list),
                 .nodes = at_least_one(cells.nodes),
                 .cpus = at_least_one(tres(cells.allocated, "cpu")),
                 .gpus = parse_number<std::uint32_t>(tres(cells.allocated, "gres/gpu")).value_or(0),
                 .memory = tres_size(cells.allocated, "mem"),
                 .option = std::nullopt};
    row.option = option_on_line(cells.submit_line, row);
    return row;
}

// The exit code is "STATUS:SIGNAL".
std::optional<Ending> parse_ending(const SacctRow& row, Text exit_code) {
    if (!row.ended || row.state == "RESIZING") return std::nullopt;
    if (row.state == "COMPLETED") return Ending::completed;
    const int status = parse_number<std::uint8_t>(take_until(exit_code, ':')).value_or(0);
    const int signal = parse_number<std::uint8_t>(exit_code).value_or(0);
    const Ending least = row.state == "FAILED" && signal == 0 ? Ending::failed : Ending::cancelled;
    return std::max(least, ending_of(W_EXITCODE(status, signal)));
}

SacctJob parse_job(const SacctCells& row) {
    SacctJob job;
    static_cast<SacctRow&>(job) = parse_shared(row);
    job.cluster = row.cluster;
    job.user = row.user.empty() ? row.uid : row.user;
    job.account = row.account;
    job.partition = row.partition;
    job.comment = row.comment;
    job.submit_line = row.submit_line;
    job.requested_cpus = at_least_one(row.requested_cpus);
    job.submitted = parse_time(row.submit);
    job.elapsed = std::chrono::seconds(parse_number<std::uint32_t>(row.elapsed).value_or(0));
    Text words = row.submit_line;
    const Text program = take_until(words, ' ');
    job.made_by_srun = program == "srun" || program.ends_with("/srun");
    job.asked_for_whole_nodes = std::ranges::any_of(
        split(words, ' '), [](Text word) { return word == "--exclusive" || word == "--mem=0"; });

    JobFacts& facts = job.facts;
    facts.id = parse_number<std::uint32_t>(row.raw_id).value_or(0);
    facts.uid = parse_number<uid_t>(row.uid).value_or(0);
    facts.name = row.name;

    // The tasks of an array that have yet to start share one row, such as "123_[4-9]".
    const auto id = JobId::parse(row.id).value_or(JobId{});
    facts.array_task = id.array_task;
    facts.het_offset = id.het_offset;
    if (id.array_task) facts.array_id = id.number;
    if (id.het_offset) facts.het_leader = id.number;
    return job;
}

// The run keeps the size that it started with, which is what its next submission will ask for.
// A step that ran across the change can have a row on each side, and the later has the figures.
void continue_resized(SacctJob& run, SacctJob later) {
    run.state = later.state;
    run.ended = later.ended;
    run.elapsed += later.elapsed;
    std::map<std::string, std::size_t> known;
    for (std::size_t index = 0; index < run.steps.size(); ++index)
        known[run.steps[index].id] = index;
    for (SacctStep& step : later.steps) {
        const auto same = known.find(step.id);
        if (same == known.end()) {
            run.steps.push_back(std::move(step));
        } else if (step.figures.task >= run.steps[same->second].figures.task) {
            run.steps[same->second] = std::move(step);
        }
    }
}

}  // namespace

std::optional<Bytes> SacctRow::memory_per_node() const {
    if (!memory) return std::nullopt;
    return rounded_up(*memory / nodes, mib(1));
}

void split_cells(Text row, Text delimiter, std::vector<Text>& cells) {
    cells.clear();
    for (auto end = row.find(delimiter); end != Text::npos; end = row.find(delimiter)) {
        cells.push_back(row.substr(0, end));
        row.remove_prefix(end + delimiter.size());
    }
    cells.push_back(row);
}

// A row takes several lines if a name, a comment or a command line has newlines in it.
void SacctParser::add_line(Text line) {
    split_cells(line, delimiter_, cells_);
    if (cells_.size() > delimiters_in_row) return add_row();
    delimiters_so_far_ += cells_.size() - 1;
    if (delimiters_so_far_ == 0) return;
    row_so_far_.append(line);
    if (delimiters_so_far_ < delimiters_in_row) {
        row_so_far_ += '\n';
        return;
    }
    split_cells(row_so_far_, delimiter_, cells_);
    add_row();
    row_so_far_.clear();
    delimiters_so_far_ = 0;
}

void SacctParser::add_row() {
    const SacctCells row = named_cells(cells_);
    const auto dot = row.id.find('.');
    if (dot == Text::npos) {
        finish_job();
        job_ = parse_job(row);
    } else if (job_) {
        SacctRow shared = parse_shared(row);
        const auto ending = parse_ending(shared, row.exit_code);
        job_->steps.push_back({std::move(shared), std::string(row.id.substr(dot + 1)),
                               std::string(row.name), at_least_one(row.tasks), ending,
                               parse_figures(row)});
    }
}

void SacctParser::finish_job() {
    if (!job_) return;
    SacctJob job = *std::exchange(job_, std::nullopt);
    const std::pair key(job.cluster, job.facts.id);
    if (auto earlier = resized_.extract(key)) {
        continue_resized(earlier.mapped(), std::move(job));
        job = std::move(earlier.mapped());
    }
    if (job.state == "RESIZING") {
        resized_.emplace(key, std::move(job));
    } else {
        take_(std::move(job));
    }
}

void SacctParser::finish() {
    finish_job();
    for (auto& [key, job] : std::exchange(resized_, {})) take_(std::move(job));
}

StepFigures parse_running_figures(Text in_max, Text in_max_node, Text out_max) {
    SacctCells row;
    row.in_max = in_max;
    row.in_max_node = in_max_node;
    row.out_max = out_max;
    return parse_figures(row);
}

}  // namespace highwater
