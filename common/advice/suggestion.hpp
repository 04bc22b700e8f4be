// Advice as the suggested_* keys of a record's JSON.
#pragma once

#include "common/advice/advice.hpp"

namespace highwater {

Suggestion suggestion_of(const std::optional<Advice>& advice);

// Advice for one node's share of the run, as if the job had no other node.
std::optional<Advice> advise_on_node(Run run, const Policy& policy);

// One node of several keeps its figures, but offers no option to copy.
Suggestion suggestion_for_node(const Run& run, const Policy& policy);

// The record as the Epilog gets it, with that suggestion. It goes by the policy in the record.
std::string to_epilog_json(const Record& node);

// The record as a user gets it, with a suggestion only if this node was the whole job.
std::string to_report_json(const Record& node);

}  // namespace highwater
