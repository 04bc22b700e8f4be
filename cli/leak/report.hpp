// A diagnosis as text, as JSON and as a picture.
#pragma once

#include "cli/leak/diagnosis.hpp"
#include "cli/shell/terminal.hpp"

namespace highwater::leak {

// One sentence, such as "leaking 1.0K a job (95% interval 940 B to 1.1K)".
std::string headline(const Diagnosis& diagnosis);

// That the limit will come before a verdict can. Empty if it will not.
std::string warning_for(const Diagnosis& diagnosis);

// What to do about the cause. Empty if there is nothing to do.
std::string_view cure_for(const Diagnosis& diagnosis);

// "12 samples over 2m00s, now 31M: steady".
std::string progress_text(const Diagnosis& diagnosis);

std::string report_text(const Diagnosis& diagnosis, const cli::Terminal& terminal);
std::string report_text(const Comparison& comparison, const cli::Terminal& terminal);
std::string report_json(const Diagnosis& found);
std::string report_json(const Comparison& found);

// An SVG document of one run, or of two that share an axis.
std::string draw_runs(const std::vector<const Diagnosis*>& runs);

}  // namespace highwater::leak
