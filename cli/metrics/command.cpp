#include "cli/health/cgroups/metrics.hpp"
#include "cli/metrics/exposition.hpp"
#include "cli/metrics/job_metrics.hpp"
#include "cli/shell/output_file.hpp"
#include "cli/slurm/site.hpp"
#include "cli/subcommands.hpp"
#include "common/base/file.hpp"
#include "common/base/text.hpp"

namespace highwater::cli {
namespace {

std::string own_metrics() {
    const auto now = std::chrono::floor<std::chrono::seconds>(wall_now().time_since_epoch());
    return gauge("build_info", "The version of Highwater.",
                 {{1, {{"version", HIGHWATER_VERSION}}}}) +
           gauge("collected_timestamp_seconds", "When these metrics were read.",
                 {{in_seconds(now)}}) +
           gauge("switched_off", "1 while the off switch keeps new steps from being sampled.",
                 {{exists(off_switch) ? 1.0 : 0.0}});
}

Result<Status> run_metrics(const Arguments& arguments) {
    const std::string most = arguments.value("--max-jobs").value_or("100");
    const auto most_jobs = parse_number<std::size_t>(most);
    if (!most_jobs || *most_jobs > 10'000) {
        return fail("--max-jobs cannot be '" + most + "'; give a number from 0 to 10000");
    }
    const Node node = Node::here(settings_here(arguments).dir);
    const auto jobs = running_jobs(node);
    if (!jobs) return fail(jobs.error());

    const std::string text = own_metrics() + running_metrics(*jobs, *most_jobs) +
                             ended_metrics(node.dir) + cgroups::audit_metrics(cgroups::audit({}));

    // node_exporter runs as a user of its own.
    return write_output(arguments.value("--output"), text, 0644).map([] { return Status::fine; });
}

}  // namespace

Command metrics_command() {
    return {
        "metrics",
        "This node's jobs as Prometheus text",
        {{"-o,--output", "FILE", "Replace this file atomically (default stdout)"},
         {"--max-jobs", "COUNT", "Give series only to so many jobs, fullest first (default 100)"},
         dir_option()},
        "  highwater metrics\n"
        "  highwater metrics -o /var/lib/prometheus/node-exporter/highwater.prom",
        run_metrics};
}

}  // namespace highwater::cli
