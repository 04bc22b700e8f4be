#include "common/slurm/sacct_rows.hpp"

#include <sys/wait.h>

#include <algorithm>

#include "common/base/text.hpp"
#include "common/slurm/job_id.hpp"
#include "common/slurm/tres.hpp"

namespace highwater {
namespace {

using Text = std::string_view;

// In the order of SacctParser::fields.
struct SacctCells {
    Text id, raw_id, state, exit_code, submit, start, end, elapsed, nodes, tasks, allocated, uid;
    Text node_list, in_max, in_max_node, in_total, out_max, out_max_node, out_min, out_total;
    Text user, account, partition, name, comment, submit_line, requested_cpus;
    Text cpu_time, time_limit, cluster;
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
                       &row.cpu_time,  &row.time_limit,  &row.cluster}) {
        *cell = *next++;
    }
    return row;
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

// "DAYS-HH:MM:SS", "HH:MM:SS" or "MM:SS.mmm".
std::optional<Microseconds> parse_cpu_time(Text text) {
    if (text.empty()) return std::nullopt;
    Text clock = take_until(text, '.');
    const bool has_days = clock.find('-') != Text::npos;
    const auto days = has_days ? parse_number<std::uint32_t>(take_until(clock, '-')) : 0;
    const auto thousandths = text.empty() ? 0 : parse_number<std::uint16_t>(text);
    if (!days || days > 50'000'000U || !thousandths || clock.size() > 8) return std::nullopt;

    std::chrono::seconds seconds{};
    while (!clock.empty()) {
        const auto part = parse_number<std::uint8_t>(take_until(clock, ':'));
        if (!part) return std::nullopt;
        seconds = seconds * 60 + 1s * *part;
    }
    return 24h * *days + seconds + 1ms * *thousandths;
}

StepFigures parse_figures(const SacctCells& row) {
    const TresList in_max(row.in_max);
    const TresList in_total(row.in_total);
    const TresList out_max(row.out_max);
    const TresList out_min(row.out_min);
    const TresList out_total(row.out_total);
    const auto out = [&](Tres which) {
        return OutCells{out_max.number(which), out_min.number(which), out_total.number(which)};
    };
    const auto node = in_max.size(Tres::mem_node);
    StepFigures figures{.task = in_max.size(Tres::mem),
                        .low = in_max.size(Tres::mem_low),
                        .high = in_max.size(Tres::mem_high),
                        .pss = in_max.size(Tres::mem_pss),
                        .charged = out_max.size(Tres::mem),
                        .virtual_size = in_max.size(Tres::vmem),
                        .all_tasks = in_total.size(Tres::mem),
                        .node = node,
                        .largest_node = {},
                        .read_and_written = in_total.size(Tres::disk).value_or(Bytes{}) +
                                            out_total.size(Tres::disk).value_or(Bytes{}),
                        .gpu_memory = in_max.size(Tres::gpu_memory),
                        .gpu_utilization = in_total.number(Tres::gpu_utilization),
                        .cells = read_cells({out(Tres::pages), out(Tres::node), out(Tres::vmem),
                                             out(Tres::mem_node), out(Tres::mem_high),
                                             out(Tres::mem_low), out(Tres::mem_pss),
                                             out(Tres::gpu_memory), out(Tres::gpu_utilization)}),
                        .fullest_node = {}};

    // A step on one node has no other to name.
    if (row.nodes == "1" && !row.in_max_node.empty()) {
        figures.largest_node = figures.fullest_node = row.node_list;
    } else {
        figures.largest_node = TresList(row.in_max_node).text(node ? Tres::mem_node : Tres::mem);
        figures.fullest_node = TresList(row.out_max_node).text(Tres::mem_low);
    }
    return figures;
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

void parse_shared(SacctRow& row, const SacctCells& cells) {
    const TresList allocated(cells.allocated);
    Text state = cells.state;
    row.state = take_until(state, ' ');
    row.started = parse_time(cells.start);
    row.ended = parse_time(cells.end);
    row.node_list = cells.node_list;
    row.nodes = at_least_one(cells.nodes);
    row.cpus = at_least_one(allocated.text(Tres::cpu));
    row.gpus = static_cast<std::uint32_t>(allocated.number(Tres::gpu).value_or(0));
    row.memory = allocated.size(Tres::mem);
    row.option = option_on_line(cells.submit_line, row);
    row.elapsed = std::chrono::seconds(parse_number<std::uint32_t>(cells.elapsed).value_or(0));
    row.cpu_time = parse_cpu_time(cells.cpu_time);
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
    parse_shared(job, row);
    job.cluster = row.cluster;
    job.user = row.user.empty() ? row.uid : row.user;
    job.account = row.account;
    job.partition = row.partition;
    job.comment = row.comment;
    job.submit_line = row.submit_line;
    job.requested_cpus = at_least_one(row.requested_cpus);
    job.submitted = parse_time(row.submit);
    job.unlimited_time = row.time_limit == "UNLIMITED";
    Text words = row.submit_line;
    const Text program = take_until(words, ' ');
    job.made_by_srun = program == "srun" || program.ends_with("/srun");
    while (!words.empty()) {
        const Text word = take_until(words, ' ');
        if (word == "--exclusive" || word == "--mem=0") job.asked_for_whole_nodes = true;
    }
    job.steps.reserve(3);  // batch, extern and one srun

    JobFacts& facts = job.facts;
    facts.id = parse_number<std::uint32_t>(row.raw_id).value_or(0);
    facts.uid = parse_number<uid_t>(row.uid).value_or(0);
    facts.name = row.name;
    if (const auto minutes = parse_number<std::uint32_t>(row.time_limit); minutes > 0U) {
        facts.time_limit = 1min * *minutes;
    }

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
    run.facts.time_limit = later.facts.time_limit;
    run.unlimited_time = later.unlimited_time;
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
    run.cpu_time.reset();
    for (const SacctStep& step : run.steps)
        run.cpu_time = sum_of_known(run.cpu_time, step.cpu_time);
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
        SacctStep& step = job_->steps.emplace_back();
        parse_shared(step, row);
        step.id = row.id.substr(dot + 1);
        step.name = row.name;
        step.tasks = at_least_one(row.tasks);
        step.ending = parse_ending(step, row.exit_code);
        step.figures = parse_figures(row);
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
