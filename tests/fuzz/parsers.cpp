// Gives any bytes to each parser of kernel files, settings and options.

#include <algorithm>
#include <cstdlib>

#include "common/kernel/cgroup_files.hpp"
#include "common/kernel/kernel_log.hpp"
#include "common/kernel/proc.hpp"
#include "common/kernel/slurm_cgroups.hpp"
#include "common/kernel/taskstats.hpp"
#include "common/model/estimator.hpp"
#include "common/render/format.hpp"
#include "common/sampler/protocol.hpp"
#include "common/slurm/file_pattern.hpp"
#include "plugins/spank/options.hpp"

using namespace highwater;

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
    const std::string_view text(data, size);

    const Counters counters(text);
    const auto v1 = parse_stat_v1(counters, Bytes{size});
    const auto v2 = parse_stat_v2(counters, Bytes{size});
    if (v1 && v2) {
        Estimator estimator({{}, {}, *v1, {}}, {});
        estimator.add({{}, {}, *v2, {}}, std::nullopt, {});
        const Need need = estimator.peak({}).need;
        if (need.low > need.estimate || need.estimate > need.high) std::abort();
    }
    parse_limit(text);
    parse_stall(text, "some");
    parse_numa_stat(text, {"anon"}, pages(1));
    parse_memberships(text);
    parse_cgroup_mounts(text);
    parse_slurm_path(text);
    parse_process_stat(text);
    parse_process_io(text);
    parse_process_status(text);
    parse_smaps_rollup(text);
    parse_pids(text);
    parse_huge_faults(text);
    parse_command_line(text);
    parse_exit_record(text);
    parse_cpuinfo_mhz(text);
    parse_oom_kill(text);

    Settings settings;
    apply_gather_params(settings, text);
    static_cast<void>(parse_warn_option(text));
    static_cast<void>(parse_interval_option(text));
    expand_pattern(text, {});

    const std::string safe = printable(text, Charset::utf8);
    if (std::ranges::any_of(safe, [](unsigned char byte) { return byte < ' ' || byte == 0x7f; })) {
        std::abort();
    }
    return 0;
}
