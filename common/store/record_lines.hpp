// Files with one record on each line, as the archive and the history have.
#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "common/base/file.hpp"
#include "common/record/record.hpp"

namespace highwater {

// Adds a line that ends with its newline, and returns once it is on the disk. A write that was cut
// short earlier does not spoil this one as well.
Result<> append_line(const Descriptor& file, std::string_view name, std::string_view line);

// Hands over each line from the file's position on, without its newline, until `take` says no more.
// A line that is longer than any record is an error.
Result<> read_lines(const Descriptor& file, std::string_view name,
                    const std::function<bool(std::string_view)>& take);

// The record's job id, found without parsing the line.
std::optional<std::uint32_t> job_on_line(std::string_view line);

// Gathers one job's records, and parses no other.
struct RecordSearch {
    std::uint32_t job = 0;
    std::optional<std::uint32_t> array_task = {};  // with this, `job` is the array's id

    std::vector<Record> records = {};
    std::optional<Error> trouble = {};  // the first file or line of the job that could not be read

    void read(const Descriptor& file, std::string_view name);

    // For a file in order of job ids, of which it reads little more than the job's own lines.
    void read_sorted(const Descriptor& file, std::string_view name);

    void note(Error error);

private:
    void take(std::string_view line, std::string_view name);
};

}  // namespace highwater
