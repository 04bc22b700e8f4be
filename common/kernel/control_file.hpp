// A small kernel file that is read again and again.
#pragma once

#include <string>

#include "common/base/file.hpp"

namespace highwater {

// Holding the descriptor makes each reading one pread. But slurmstepd needs descriptors of its
// own for every task, so once they run short the file is opened anew for each reading.
class ControlFile {
public:
    explicit ControlFile(std::string path) : path_(std::move(path)) {}

    Result<std::string> read();
    Result<Bytes> read_bytes();

    // Makes a memory.peak start again from the current charge, for this descriptor alone.
    // That needs Linux 6.12, and a descriptor that we can keep.
    bool restart_peak();

private:
    std::string path_;
    Descriptor held_;
    bool missing_ = false;
    bool cannot_restart_ = false;
};

}  // namespace highwater
