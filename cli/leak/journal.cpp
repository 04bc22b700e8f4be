#include "cli/leak/journal.hpp"

#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <tuple>

#include "cli/leak/table.hpp"
#include "common/render/format.hpp"

namespace highwater::leak {
namespace {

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

Result<Journal> Journal::open(const std::string& path) {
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

    Journal journal;
    journal.path_ = path;
    journal.file_ = std::move(*file);
    if (text->empty()) return journal;
    if (!text->starts_with(header_line())) {
        return fail(path + " was not written by --save; name a new file, or judge it with --from");
    }
    if (!text->ends_with('\n')) {
        return fail(path + " ends in the middle of a row; remove its last line");
    }
    if (*text == header_line()) return journal;
    auto samples = parse_named(*text, path);
    if (!samples) return fail(samples.error());
    journal.samples_ = std::move(*samples);
    return journal;
}

Result<> Journal::add(const Sample& sample) {
    if (samples_.size() >= most_rows) {
        return fail(fmt::format("a watch holds {} samples at most; start another", most_rows));
    }
    samples_.push_back(sample);
    if (!file_) return {};
    const off_t size = lseek(file_.get(), 0, SEEK_END);
    auto written =
        write_all(file_.get(), (size == 0 ? header_line() : "") + sample_line(sample), path_);
    if (!written) std::ignore = ftruncate(file_.get(), size);  // half a row would be misread
    return written;
}

}  // namespace highwater::leak
