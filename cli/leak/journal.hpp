// Samples in files.
#pragma once

#include "cli/leak/sample.hpp"
#include "common/base/file.hpp"

namespace highwater::leak {

// Any table that parse_table takes. "-" is standard input.
Result<std::vector<Sample>> load_samples(const std::string& path);

// The samples of one watch, which a file may carry from call to call.
class Journal {
public:
    Journal() = default;

    // Holds a lock on the file, so that a slow call and the timer's next one cannot interleave.
    static Result<Journal> open(const std::string& path);

    Result<> add(const Sample& sample);
    [[nodiscard]] const std::vector<Sample>& samples() const { return samples_; }

private:
    std::string path_;
    Descriptor file_;
    std::vector<Sample> samples_;
};

}  // namespace highwater::leak
