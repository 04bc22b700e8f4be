// The name of a report's file, expanded the way Slurm expands that of --output.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "common/record/record.hpp"

namespace highwater {

struct PatternValues {
    JobFacts job;
    std::string step;
    std::string user;
    std::uint32_t node_index = 0;
    std::uint32_t first_task = 0;  // on this node
};

// Expands %A, %a, %b, %J, %j, %N, %n, %r, %s, %t, %u, %x and %%, with zero padding as in %4j.
std::string expand_pattern(std::string_view pattern, const PatternValues& values);

// Whether each node gets a file of its own.
bool names_the_node(std::string_view pattern);

}  // namespace highwater
