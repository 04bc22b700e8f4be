// Advice for each rule of a Snakemake workflow or each process of a Nextflow one, ready to include.
#pragma once

#include <string>

#include "cli/advise/runs.hpp"

namespace highwater::cli {

enum class WorkflowManager { snakemake, nextflow };

// The rule or the process that a job ran, going by its name and its comment. It has only letters,
// digits and underscores, and is empty for a job that the manager did not submit.
std::string workflow_step(WorkflowManager manager, std::string_view name, std::string_view comment);

// A part of a Snakemake profile, or a Nextflow configuration, from the runs of each of those.
std::string workflow_settings(WorkflowManager manager, const ChosenRuns& steps);

}  // namespace highwater::cli
