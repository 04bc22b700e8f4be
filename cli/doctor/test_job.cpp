// The end-to-end check: a job of known size, and what Slurm says of it afterwards.
#include <fmt/core.h>

#include <thread>

#include "cli/doctor/checks.hpp"
#include "common/base/program.hpp"
#include "common/base/text.hpp"
#include "common/render/format.hpp"
#include "common/slurm/accounting.hpp"
#include "common/store/state_folder.hpp"

namespace highwater::doctor {
namespace {

constexpr std::string_view job_check = "job";
constexpr Bytes held = mib(128);

// The shell, dd and sleep, their page tables, and counters that lag by a batch on each CPU.
constexpr Bytes tolerance = mib(16);

Result<std::uint32_t> run_job() {
    // dd holds its one block for as long as nobody reads the pipe.
    const std::string script = fmt::format(
        "echo $SLURM_JOB_ID; dd if=/dev/zero bs={} count=1 iflag=fullblock 2>/dev/null | "
        "{{ head -c 1 >/dev/null; sleep 3; }}",
        held.count);
    const auto lines =
        output_lines({{"srun", "--job-name=highwater-doctor", "--nodelist=" + node_name(),
                       "--nodes=1", "--ntasks=1", "--mem=256M", "--time=2", "--immediate=60",
                       "--chdir=/", "--quiet", "/bin/sh", "-c", script},
                      4min,
                      {"SLURM_JOB_ID", "SLURM_JOBID", "SLURM_MEM_PER_CPU", "SLURM_LABELIO"}});
    if (!lines) return fail(lines.error());
    for (const std::string& line : *lines) {
        if (const auto id = parse_number<std::uint32_t>(line)) return *id;
    }
    return fail("the job did not print its id");
}

Result<Bytes> from_sacct(std::uint32_t id) {
    std::optional<Bytes> found;
    const RunQuery query{.ids = {std::to_string(id)}, .time_limit = 20s};
    const auto asked = for_each_run(query, [&](SacctJob&& job) {
        for (const SacctStep& step : job.steps) {
            if (step.id == "0") found = step.figures.task;
        }
    });
    if (!asked) return fail(asked.error());
    if (!found) return fail("sacct has no MaxRSS for it");
    return *found;
}

Result<Bytes> from_record(const std::string& dir, std::uint32_t id) {
    const auto record = read_ended_job(dir, id);
    if (!record) return fail(record.error());
    if (!record->usage.need) return fail("its record has no need");
    return record->usage.need->estimate;
}

}  // namespace

Check check_with_job(const Context& context) {
    const auto id = run_job();
    if (!id) {
        return {Level::failed, job_check, id.error().message,
                "See that this node can take a job now. SLURM_PARTITION, SLURM_ACCOUNT and "
                "SLURM_RESERVATION choose where and how it runs."};
    }
    const bool by_record = context.site.spank_line &&
                           (!context.uses_gather_plugin() ||
                            !context.slurm_value("AccountingStorageType").ends_with("slurmdbd"));
    const auto look = [&] {
        return by_record ? from_record(context.settings.dir, *id) : from_sacct(*id);
    };
    auto answer = look();
    for (const auto end = Clock::now() + 30s; !answer && Clock::now() < end; answer = look()) {
        std::this_thread::sleep_for(1s);
    }

    const std::string job = fmt::format("job {} held {}", *id, size_text(held));
    const std::string fix =
        "Look for 'highwater' in slurmd's log, and restart slurmd if its configuration has "
        "changed.";
    if (!answer) return {Level::failed, job_check, job + ", but " + answer.error().message, fix};
    const std::string finding = fmt::format("{}, and {} says {}", job,
                                            by_record ? "its record" : "sacct", size_text(*answer));
    if (distance(*answer, held) > tolerance) return {Level::failed, job_check, finding, fix};
    return {Level::ok, job_check, finding};
}

}  // namespace highwater::doctor
