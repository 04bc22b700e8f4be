// A daemon's memory against jobs or time, as a picture.
#pragma once

#include "cli/leak/diagnosis.hpp"

namespace highwater::leak {

struct Curve {
    std::string subject;
    const Diagnosis* diagnosis = nullptr;
};

// An SVG document of one run, or of two that share an axis.
std::string draw_curves(const std::vector<Curve>& curves);

}  // namespace highwater::leak
