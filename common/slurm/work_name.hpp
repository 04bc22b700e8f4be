// The name under which runs of the same work are matched.
#pragma once

#include <string_view>

namespace highwater {

// Snakemake's Slurm executor gives all the jobs of a workflow one name, and each a comment such as
// "rule_align_wildcards_liver". That job's work is "rule_align". Any other job goes by its name.
inline std::string_view work_name(std::string_view job_name, std::string_view comment) {
    comment = comment.substr(0, comment.find(' '));
    const bool from_snakemake = comment.starts_with("rule_") || comment.starts_with("group_");
    return from_snakemake ? comment.substr(0, comment.find("_wildcards_")) : job_name;
}

// Accounting keeps comments only under AccountingStoreFlags=job_comment, but always the command
// line. This finds the first word of the comment there.
inline std::string_view comment_on_line(std::string_view submit_line) {
    constexpr std::string_view option = " --comment";
    const auto at = submit_line.find(option);
    if (at == std::string_view::npos || at + option.size() == submit_line.size()) return {};
    submit_line.remove_prefix(at + option.size() + 1);
    return submit_line.substr(0, submit_line.find(' '));
}

}  // namespace highwater
