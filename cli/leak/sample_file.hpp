// Samples in files.
#pragma once

#include "cli/leak/sample.hpp"
#include "common/base/file.hpp"

namespace highwater::leak {

// Any table that parse_table takes. "-" is standard input.
Result<std::vector<Sample>> load_samples(const std::string& path);

// The samples of one watch, and the file of --save, if any, that keeps them from call to call.
struct SampleFile {
    std::string path;
    Descriptor file;
    std::vector<Sample> samples;

    // Holds a lock on the file, so that a slow call and the timer's next one cannot interleave.
    static Result<SampleFile> open(const std::string& path);

    Result<> add(const Sample& sample);
};

}  // namespace highwater::leak
