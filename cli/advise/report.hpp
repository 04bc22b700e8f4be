// What `advise` prints.
#pragma once

#include "cli/advise/runs.hpp"
#include "common/render/report.hpp"

namespace highwater::cli {

// --mem-retry is offered only where the site has it.
Lines series_lines(const Series& series, bool site_retries = false);

Lines advice_lines(const ChosenRuns& runs, Charset charset);
std::string advice_json(const ChosenRuns& runs);

}  // namespace highwater::cli
