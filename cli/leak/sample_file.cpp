#include "cli/leak/sample_file.hpp"
#include <fmt/chrono.h>
#include <sys/file.h>
#include <cmath>
#include <tuple>
#include "cli/leak/table.hpp"
#include "common/base/text.hpp"
#include "common/render/format.hpp"

namespace highwater::leak {
namespace {

std::string header_line() {
    std::vector<std::string> names;
    names.reserve(columns.size());
    for (const Column& column : columns) {
        names.push_back(std::string(column.name) + (column.unit == Unit::bytes ? "_kib" : ""));
    }
    return joined(names, ",") + "\n";
}

std::string sample_line(const Sample& sample) {
    std::vector<std::string> cells;
    for (const Column& column : columns) {
        const Figure& figure = sample.*column.field;
        if (figure && column.unit == Unit::seconds) {
            const auto ms = std::llround(*figure * 1000);
            cells.push_back(fmt::format("{:%FT%T}.{:03}Z", fmt::gmtime(ms / 1000), ms % 1000));
        } else {
            const double unit = column.unit == Unit::bytes ? 1024 : 1;
            cells.push_back(figure ? fmt::format("{:.0f}", *figure / unit) : "");
        }
    }
    return joined(cells, ",") + "\n";
}

Result<std::string> read_table(const Descriptor& file, const std::string& path) {
    auto text = read_all(file, path, largest_table);
    if (text || text.error().code != EFBIG) return text;
    return fail(fmt::format("{} is larger than {}; keep its header and latest rows", path,
                            size_text(largest_table)));
}

Result<std::vector<Sample>> parse_named(const std::string& text, const std::string& path) {
    return parse_table(text).map_error(
        [&](const Error& error) { return Error{path + ", " + error.message}; });
}

}  // namespace

Result<std::vector<Sample>> load_samples(const std::string& path) {
    return (path == "-" ? Descriptor(dup(STDIN_FILENO)) : open_file(path))
        .and_then([&](const Descriptor& file) { return read_table(file, path); })
        .and_then([&](const std::string& text) { return parse_named(text, path); });
}

Result<SampleFile> SampleFile::open(const std::string& path) {
    auto file = open_file(path, O_RDWR | O_CREAT | O_APPEND | O_NOFOLLOW | O_NONBLOCK, 0644);
    if (!file) return fail(file.error());
    if (struct stat facts{}; fstat(file->get(), &facts) != 0 || !S_ISREG(facts.st_mode)) {
        return fail(path + " is not a plain file; give --save a file's name");
    }
    if (flock(file->get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        return fail("another 'highwater leak' is writing " + path + "; read it with --from");
    }
    const auto text = read_table(*file, path);
    if (!text) return fail(text.error());

    if (!text->empty() && !text->starts_with(header_line())) {
        return fail(path + " was not written by --save; name a new file, or judge it with --from");
    }
    if (!text->empty() && !text->ends_with('\n')) {
        return fail(path + " ends in the middle of a row; remove its last line");
    }
    const bool has_rows = text->size() > header_line().size();
    auto samples = has_rows ? parse_named(*text, path) : std::vector<Sample>{};
    if (!samples) return fail(samples.error());
    return SampleFile{path, std::move(*file), std::move(*samples)};
}

Result<> SampleFile::add(const Sample& sample) {
    if (samples.size() >= most_rows) {
        return fail(fmt::format("a watch holds {} samples at most; start another", most_rows));
    }
    samples.push_back(sample);
    if (!file) return {};
    const off_t size = lseek(file.get(), 0, SEEK_END);
    auto written =
        write_all(file.get(), (size == 0 ? header_line() : "") + sample_line(sample), path);
    if (!written) std::ignore = ftruncate(file.get(), size);  // half a row would be misread
    return written;
}

}  // namespace highwater::leak
