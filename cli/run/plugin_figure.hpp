// Where the site has loaded the SPANK plugin, its probe has measured the same job.
#pragma once

#include "common/record/record.hpp"
#include "common/slurm/site.hpp"

namespace highwater::run {

// Gives the record the probe's need if the job had its peak while the
// command ran. If the two needs differ, this waits a few seconds for the plugin's next checkpoint.
void use_plugin_figure(Record& record, const Site& site);

}  // namespace highwater::run
