// The files to which one run of a batch job wrote its stdout and stderr.
#pragma once

#include <optional>
#include <string>

namespace highwater {

struct RunOutput {
    std::string out;
    std::string err;  // may be the same file

    // Set if another run is coming that will truncate the files: the number of this run, from 1.
    std::optional<unsigned> keep_as_run = {};

    // Renames each file to FILE.run-N if it is to be kept, and adds the line to the run's stderr.
    void conclude(const std::string& line) const;
};

}  // namespace highwater
