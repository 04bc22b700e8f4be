#include "cli/advise/workflow.hpp"

#include <fmt/core.h>

#include "cli/shell/table.hpp"
#include "common/base/text.hpp"
#include "common/render/advice_text.hpp"
#include "common/render/format.hpp"

namespace highwater::cli {
namespace {

// The word after `prefix`, up to `end` or the first letter that no rule or process can have.
std::string word_after(std::string_view text, std::string_view prefix, std::string_view end) {
    if (!text.starts_with(prefix)) return {};
    text.remove_prefix(prefix.size());
    text = text.substr(0, text.find(end));
    std::string word;
    for (const char letter : text) {
        if (std::isalnum(static_cast<unsigned char>(letter)) == 0 && letter != '_') break;
        word += letter;
    }
    return word;
}

// Nextflow names a job after its process, with an underscore for each colon.
std::string nextflow_selector(std::string_view process) {
    std::string pattern;
    for (const char letter : process) pattern += letter == '_' ? "[_:]" : std::string(1, letter);
    return pattern;
}

}  // namespace

std::string workflow_step(WorkflowManager manager, std::string_view name,
                          std::string_view comment) {
    if (manager == WorkflowManager::nextflow) return word_after(name, "nf-", "_(");
    for (std::string rule : {word_after(comment, "rule_", "_wildcards_"),
                             word_after(name, "smk-", "-"), word_after(name, "snakejob.", ".")}) {
        if (!rule.empty()) return rule;
    }
    return {};
}

std::string workflow_settings(WorkflowManager manager, const ChosenRuns& steps) {
    const bool snakemake = manager == WorkflowManager::snakemake;
    const std::string_view remark = snakemake ? "#" : "//";
    std::string text = snakemake ? "set-resources:\n" : "process {\n";
    for (const auto& [key, series] : steps.groups) {
        const std::string& name = key.first;
        const auto highest = series.advice();
        if (!highest) {
            text += fmt::format("  {} {} left no figures\n", remark, name);
            continue;
        }
        const std::uint64_t size = highest->advice.mem.count / mib(1).count;
        text += snakemake ? fmt::format("  - \"{}:mem_mb={}\"", name, size)
                          : fmt::format("  withName: '{}' {{ memory = '{} MB' }}",
                                        nextflow_selector(name), size);
        text += fmt::format("  {} {}: {}\n", remark, counted(series.counts().runs, "run"),
                            advice_text(highest->advice));
    }
    return snakemake ? text : text + "}\n";
}

}  // namespace highwater::cli
