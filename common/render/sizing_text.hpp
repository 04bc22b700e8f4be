// What was chosen for a job that has yet to run, in words.
#pragma once

#include <string>

#include "common/advice/sizing.hpp"

namespace highwater {

// Such as "--mem=340M in place of 2000M, from 6 runs that would have fitted in 104M".
std::string sizing_text(const Sizing& sizing, const MemoryOption& request);

}  // namespace highwater
