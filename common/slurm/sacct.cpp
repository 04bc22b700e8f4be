#include "common/slurm/sacct.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "common/base/text.hpp"

namespace highwater {
namespace {

using Text = std::string_view;

// sacct escapes nothing, so only a delimiter that nobody can foresee keeps a name in its cell. This
// one has 48 random bits. It is short because delimiters make up much of sacct's output.
std::string random_delimiter() {
    constexpr Text letters = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_-";
    constexpr std::size_t length = 9;
    std::random_device random;
    std::string delimiter = "|";
    while (delimiter.size() < length) delimiter += letters[random() % letters.size()];
    return delimiter;
}

Error with_cure(const Error& error) {
    const auto says = [&](Text part) { return error.message.find(part) != std::string::npos; };
    Text cure = "check that slurmdbd is up, with 'sacctmgr show cluster', and try again";
    if (error.code == ENOENT) {
        cure = "add Slurm's commands to PATH";
    } else if (error.code == ETIMEDOUT) {
        cure = "slurmdbd is slow or down, so try later or raise --timeout";
    } else if (says("disabled")) {
        cure = "without slurmdbd, use the job's own node or a file from --mem-report=FILE";
    } else if (says("time spec") || says("date range") || says("Start time")) {
        cure = "give --since a recent date such as 2025-01-31, or an age such as 7d";
    } else if (says("user id")) {
        cure = "check the name given to --user";
    } else if (says("SLUID")) {
        cure = "SLUIDs need Slurm 24.11 or later, so give the job's number";
    } else if (says("configuration")) {
        cure = "run this on a host of the cluster, or set SLURM_CONF";
    }
    return {fmt::format("cannot read Slurm's accounting, as {}; {}",
                        error.code == ENOENT ? "sacct was not found" : error.message, cure),
            error.code};
}

}  // namespace

Sacct::Sacct(const std::optional<std::string>& clusters, Milliseconds time_limit,
             std::vector<std::string> environment)
    : delimiter_(random_delimiter()),
      program_{{"sacct", "--noheader", "--parsable2", "--noconvert", "--duplicates",
                "--delimiter=" + delimiter_},
               time_limit,
               std::move(environment)} {
    program_.environment.emplace_back("SLURM_TIME_FORMAT=%s");
    if (clusters) program_.words.push_back("--clusters=" + *clusters);
}

Result<> Sacct::call(Text fields, const Options& options,
                     const std::function<void(Text)>& take_line) const {
    Program sacct = program_;
    sacct.words.push_back(fmt::format("--format={}", fields));
    sacct.words.insert(sacct.words.end(), options.begin(), options.end());
    return for_each_line(sacct, take_line).map_error(with_cure);
}

Result<> Sacct::list_jobs(Text fields, Options options,
                          const std::function<void(const Cells&)>& take) const {
    options.emplace_back("--allocations");
    const std::size_t columns = split(fields, ',').size();
    Cells cells;
    return call(fields, options, [&](Text line) {
        split_cells(line, delimiter_, cells);
        if (cells.size() == columns) take(cells);
    });
}

Result<> Sacct::read_jobs(const Options& options, SacctParser::Handler take) const {
    SacctParser parser(delimiter_, std::move(take));
    return call(SacctParser::fields, options, [&](Text line) { parser.add_line(line); }).map([&] {
        parser.finish();
    });
}

Result<> check_clusters(Text names) {
    const auto known = output_lines(
        {{"sacctmgr", "--noheader", "--parsable2", "show", "clusters", "format=Cluster"}});
    if (!known) return {};
    for (const Text name : split(names, ',')) {
        if (lower_case(name) == "all" || std::ranges::count(*known, lower_case(name)) > 0) continue;
        return fail(fmt::format("accounting has no cluster '{}'; give --clusters one of {}", name,
                                joined(*known, ", ")));
    }
    return {};
}

std::string jobs_option(const std::vector<std::string>& ids) {
    return "--jobs=" + joined(ids, ",");
}

}  // namespace highwater
