// slurm.conf, plugstack.conf and cgroup.conf.
#include <fmt/core.h>

#include <algorithm>

#include "cli/doctor/checks.hpp"
#include "common/base/file.hpp"
#include "common/base/text.hpp"

namespace highwater::doctor {
namespace {

using Text = std::string_view;

constexpr Text gather_type = "jobacct_gather/highwater";

bool has(Text text, Text part) { return text.find(part) != Text::npos; }

class ConfigChecker {
public:
    ConfigChecker(const Context& context, const std::string& slurm_conf)
        : context_(context),
          site_(context.site),
          cgroup_path_(beside(slurm_conf, "cgroup.conf")),
          cgroup_conf_(read_config(cgroup_path_)),
          configless_(slurm_conf.starts_with("/run/slurm/conf/") ||
                      has(slurm_conf, "/conf-cache/")) {
        add(Level::ok, "slurm.conf", slurm_conf + (configless_ ? " (configless)" : ""));
        unreadable("slurm.conf", site_.slurm_conf, "");
        gather_line();
        accounting();
        unreadable("plugstack.conf", site_.plugstack, site_.plugstack_path.value_or(""));
        spank_line();
        for (const Error& bad : site_.bad_settings) {
            add(Level::failed, "settings", bad.message,
                "Correct it in JobAcctGatherParams or on the plugstack.conf line.");
        }
        unreadable("cgroup.conf", cgroup_conf_, cgroup_path_);
        cgroup_plugin();
        memory_cgroups();
    }

    [[nodiscard]] const Checks& checks() const { return checks_; }

private:
    void add(Level level, Text name, std::string finding, std::string fix = {}) {
        if (configless_ && has(fix, ".conf")) {
            fix +=
                " This node is configless: edit the controller's copy, then run 'scontrol "
                "reconfigure'.";
        }
        checks_.push_back({level, name, std::move(finding), std::move(fix)});
    }

    [[nodiscard]] bool cgroup_conf_says(Text key) const {
        const std::string value = lower_case(cgroup_conf_.value(key).value_or(""));
        return value == "yes" || value == "true" || value == "up" || value == "1";
    }

    // Reports files that could not be read. The file `optional` may be absent, as Slurm allows.
    void unreadable(Text name, const Config& config, const std::string& optional) {
        if (!optional.empty() && !exists(optional)) return;
        for (const Error& problem : config.problems) {
            const bool pattern = name == "plugstack.conf" && problem.code == ENOENT;
            add(pattern ? Level::note : Level::failed, name, problem.message,
                fmt::format("Restore the file, or correct the include line in {}.", name));
        }
    }

    void gather_line() {
        const std::string type = site_.slurm_conf.value("JobAcctGatherType").value_or("");
        const std::string fix =
            fmt::format("Set JobAcctGatherType={} in slurm.conf, and restart slurmctld and slurmd.",
                        gather_type);
        if (type == gather_type || (type == "highwater" && context_.slurm >= Release{23, 11, 0})) {
            add(Level::ok, "gather-type", "JobAcctGatherType=" + type);
        } else if (context_.uses_gather_plugin()) {
            add(Level::failed, "gather-type", "Slurm finds no plugin called " + type, fix);
        } else {
            add(site_.spank_line ? Level::note : Level::failed, "gather-type",
                fmt::format("JobAcctGatherType is {}, so sacct does not show the need",
                            type.empty() ? "not set" : type),
                fix);
        }
    }

    void accounting() {
        if (!context_.uses_gather_plugin()) return;
        const std::string params = context_.slurm_value("JobAcctGatherParams");
        if (has(params, "usepss") || has(params, "noshare")) {
            add(has(params, "usepss") && has(params, "noshare") ? Level::failed : Level::note,
                "gather-params",
                "UsePss and NoShared are for jobacct_gather/linux, and Slurm refuses both at once",
                "Remove them from JobAcctGatherParams in slurm.conf.");
        }

        const std::string listed = context_.slurm_value("AccountingStorageTRES");
        std::vector<std::string> missing;
        for (const char* tres : {"fs/mem_pss", "fs/mem_low", "fs/mem_high", "fs/mem_node"}) {
            if (!has(listed, tres)) missing.emplace_back(tres);
        }
        if (!has(context_.slurm_value("AccountingStorageType"), "slurmdbd")) {
            const bool fatal = has(listed, "fs/mem_");
            add(fatal ? Level::failed : Level::note, "accounting",
                fatal ? "slurmctld does not start with fs/mem_* in AccountingStorageTRES and no "
                        "slurmdbd"
                      : "without slurmdbd, sacct keeps no figures",
                "Set AccountingStorageType=accounting_storage/slurmdbd in slurm.conf.");
        } else if (missing.empty()) {
            add(Level::ok, "accounting",
                "slurmdbd keeps the need, its bounds, PSS and the need by node");
        } else {
            add(Level::note, "accounting",
                "slurmdbd keeps the need, but not every figure beside it",
                "Add " + joined(missing, ",") + " to AccountingStorageTRES in slurm.conf.");
        }
    }

    void spank_line() {
        // The site's settings come from a line that is exactly right, and this may be a near miss.
        const auto line = std::ranges::find_if(site_.plugstack.lines, [](const ConfigLine& each) {
            return has(lower_case(each.words[0] + (each.words.size() > 1 ? each.words[1] : "")),
                       "spank_highwater");
        });
        if (line == site_.plugstack.lines.end()) {
            add(context_.uses_gather_plugin() ? Level::note : Level::failed, "spank-line",
                "no line loads the SPANK plugin, so there is no --mem-report and no record for the "
                "Epilog",
                fmt::format("Add 'optional {}' to {}, and restart slurmd.", spank_file,
                            site_.plugstack_path.value_or("")));
            return;
        }
        const std::string quoted =
            fmt::format("{}:{} has '{}'", line->file, line->number, joined(line->words, " "));
        const std::string fix =
            fmt::format("Start that line of plugstack.conf with 'optional {}'.", spank_file);
        const Text keyword = line->words[0];
        if (!site_.spank_line || (keyword != "optional" && keyword != "required")) {
            add(Level::failed, "spank-line",
                quoted + ", which Slurm ignores: here it minds letter case too", fix);
        } else if (keyword == "required") {
            add(Level::note, "spank-line", quoted + ", so no job starts if the plugin cannot load",
                fix);
        } else {
            add(Level::ok, "spank-line", quoted);
        }
    }

    void cgroup_plugin() {
        const std::string plugin =
            lower_case(cgroup_conf_.value("CgroupPlugin").value_or("autodetect"));
        const cgroups::Hierarchy* memory = context_.memory_hierarchy();
        const Text mounted =
            memory != nullptr && memory->version == CgroupVersion::v1 ? "v1" : "v2";
        const std::string fix = "Set CgroupPlugin=autodetect in cgroup.conf, and restart slurmd.";
        if (plugin == "disabled") {
            add(Level::note, "cgroup.conf",
                "with CgroupPlugin=disabled, the need is only sampled PSS", fix);
        } else if (memory != nullptr && plugin != "autodetect" && !plugin.ends_with(mounted)) {
            add(Level::failed, "cgroup.conf",
                fmt::format("CgroupPlugin is {}, but the memory controller is on cgroup {}", plugin,
                            mounted),
                fix);
        } else {
            add(Level::ok, "cgroup.conf", "CgroupPlugin=" + plugin);
        }
    }

    void memory_cgroups() {
        const bool task_cgroup = has(context_.slurm_value("TaskPlugin"), "cgroup");
        const bool confined = task_cgroup && (cgroup_conf_says("ConstrainRAMSpace") ||
                                              cgroup_conf_says("ConstrainSwapSpace"));
        const std::string confine =
            "Add task/cgroup to TaskPlugin in slurm.conf, and set ConstrainRAMSpace=yes in "
            "cgroup.conf.";
        if (confined && has(context_.slurm_value("JobAcctGatherParams"), "overmemorykill")) {
            add(Level::failed, "limits",
                "Slurm does not start with both OverMemoryKill and cgroup limits",
                "Remove OverMemoryKill from JobAcctGatherParams in slurm.conf.");
        } else if (confined) {
            add(Level::ok, "limits", "cgroups hold jobs to their --mem");
        } else if (context_.uses_gather_plugin() ||
                   has(context_.slurm_value("JobAcctGatherType"), "cgroup")) {
            add(Level::note, "limits", "no cgroup holds a job to its --mem", confine);
        } else {
            add(Level::note, "limits",
                "jobs may get no memory cgroup, and then the need is only sampled PSS", confine);
        }

        const std::string flags = context_.slurm_value("PrologFlags");
        if (!has(flags, "contain") && !has(flags, "x11") && !has(flags, "runinjob")) {
            add(Level::note, "contain",
                "away from the batch script's node a job's cgroup ends with each step, so what one "
                "step leaves in tmpfs is missed in the next",
                "Add Contain to PrologFlags in slurm.conf.");
        }
    }

    const Context& context_;
    const Site& site_;
    std::string cgroup_path_;
    Config cgroup_conf_;
    bool configless_;
    Checks checks_;
};

}  // namespace

Checks check_configuration(const Context& context) {
    const auto& path = context.site.slurm_conf_path;
    if (path && access(path->c_str(), R_OK) == 0) return ConfigChecker(context, *path).checks();
    return {{Level::failed, "slurm.conf",
             path ? fail_call("read", *path).value().message : "there is no slurm.conf",
             "Set SLURM_CONF to its path. On a configless node, start slurmd, which fetches it."}};
}

}  // namespace highwater::doctor
