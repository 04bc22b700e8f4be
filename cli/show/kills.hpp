// A job's OOM kills in a few lines, however many nodes they were on.
#pragma once

#include "common/facts/run.hpp"
#include "common/render/report.hpp"

namespace highwater::cli {

// From the nodes' records, which name the victims. Times count from `start`.
Lines kill_lines(const std::vector<Record>& nodes, WallTime start);

// From accounting, which has only the limit. Empty if there was no kill.
std::string killed_at_text(const Kills& kills);

}  // namespace highwater::cli
