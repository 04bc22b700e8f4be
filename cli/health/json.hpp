// The three commands' findings for programs. They share a file since its library is slow to
// compile.
#pragma once

#include "cli/health/cgroups/audit.hpp"
#include "cli/health/doctor/check.hpp"
#include "cli/health/leak/diagnosis.hpp"

namespace highwater::health {

std::string to_json(const cgroups::Audit& found);
std::string to_json(const leak::Diagnosis& found, std::string_view subject);
std::string to_json(const leak::Comparison& found, std::string_view subject,
                    std::string_view baseline);
std::string to_json(const doctor::Checks& checks);

}  // namespace highwater::health
