// A diagnosis, for people.
#pragma once

#include "cli/leak/diagnosis.hpp"
#include "cli/shell/terminal.hpp"

namespace highwater::leak {

// "too early to tell".
std::string_view verdict_text(Verdict verdict);

// One sentence, such as "leaking 1.0K a job (95% interval 940 B to 1.1K)".
std::string headline(const Diagnosis& diagnosis);

// A size or a count.
std::string amount_text(double amount, Unit unit);

// "5000 jobs" or "3h20m".
std::string span_text(double span, Axis axis);

std::string report_text(const Diagnosis& diagnosis, std::string_view subject,
                        const cli::Terminal& terminal);
std::string report_text(const Comparison& comparison, std::string_view subject,
                        std::string_view baseline, const cli::Terminal& terminal);
std::string report_json(const Diagnosis& found, std::string_view subject);
std::string report_json(const Comparison& found, std::string_view subject,
                        std::string_view baseline);

}  // namespace highwater::leak
