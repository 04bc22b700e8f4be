#include "common/store/record_lines.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include "common/base/text.hpp"
#include "common/record/json.hpp"

namespace highwater {
namespace {

constexpr off_t line_block_size = 32'768;

bool ends_mid_line(const Descriptor& file) {
    char last = '\n';
    const off_t end = lseek(file.get(), 0, SEEK_END);
    return end > 0 && pread(file.get(), &last, 1, end - 1) == 1 && last != '\n';
}

// A user's text cannot pass for `key`, since its quotes are escaped and no colon follows it.
std::optional<std::uint32_t> number_after(std::string_view line, std::string_view key) {
    const auto at = line.find(key);
    if (at == std::string_view::npos) return std::nullopt;
    line.remove_prefix(at + key.size());
    return parse_number<std::uint32_t>(line.substr(0, line.find_first_of(",}")));
}

// The rest of a line that began before `offset` is passed over.
Result<> read_lines_from(const Descriptor& file, std::string_view name, off_t offset,
                         const std::function<bool(std::string_view)>& take) {
    if (lseek(file.get(), offset, SEEK_SET) < 0) return fail_call("read", name);
    bool partial = offset > 0;
    return read_lines(file, name, [&](std::string_view line) {
        return std::exchange(partial, false) || take(line);
    });
}

}  // namespace

Result<> append_line(const Descriptor& file, std::string_view name, std::string_view line) {
    auto written =
        write_all(file.get(), (ends_mid_line(file) ? "\n" : "") + std::string(line), name);
    if (written && fdatasync(file.get()) != 0) return fail_call("write", name);
    return written;
}

Result<> read_lines(const Descriptor& file, std::string_view name,
                    const std::function<bool(std::string_view)>& take) {
    std::string block(line_block_size, '\0');
    std::string line;
    while (line.size() <= largest_record.count) {
        const ssize_t length = read(file.get(), block.data(), block.size());
        if (length < 0 && errno == EINTR) continue;
        if (length < 0) return fail_call("read", name);
        if (length == 0) {
            if (!line.empty()) take(line);
            return {};
        }
        std::string_view rest(block.data(), static_cast<std::size_t>(length));
        for (auto end = rest.find('\n'); end != std::string_view::npos; end = rest.find('\n')) {
            const std::string_view last_part = rest.substr(0, end);
            if (!take(line.empty() ? last_part : std::string_view(line.append(last_part))))
                return {};
            rest.remove_prefix(end + 1);
            line.clear();
        }
        line.append(rest);
    }
    return fail(fmt::format("{} has a line that is too long to be a record", name));
}

std::optional<std::uint32_t> job_on_line(std::string_view line) {
    return number_after(line, R"("job_id":)");
}

void RecordSearch::read(const Descriptor& file, std::string_view name) {
    const auto done = read_lines(file, name, [&](std::string_view line) {
        take(line, name);
        return true;
    });
    if (!done) note(done.error());
}

// An array's tasks get their own ids as they start, so none is below the array's.
void RecordSearch::read_sorted(const Descriptor& file, std::string_view name) {
    Result<> done;
    off_t low = 0;
    off_t high = lseek(file.get(), 0, SEEK_END);
    while (done && high - low > line_block_size) {
        const off_t middle = low + (high - low) / 2;
        std::optional<std::uint32_t> next;
        done = read_lines_from(file, name, middle, [&](std::string_view line) {
            next = job_on_line(line);
            return !next;
        });
        (next && *next < job ? low : high) = middle;
    }
    done = done.and_then([&] {
        return read_lines_from(file, name, low, [&](std::string_view line) {
            take(line, name);
            return array_task || job_on_line(line) <= job;
        });
    });
    if (!done) note(done.error());
}

void RecordSearch::note(Error error) {
    if (!trouble) trouble = std::move(error);
}

void RecordSearch::take(std::string_view line, std::string_view name) {
    const bool wanted = array_task ? number_after(line, R"("array_job_id":)") == job &&
                                         number_after(line, R"("array_task_id":)") == array_task
                                   : job_on_line(line) == job;
    if (!wanted) return;
    auto record = parse_record(line);
    if (record) {
        records.push_back(std::move(*record));
    } else {
        note({fmt::format("cannot use the job's line in {}, as {}", name, record.error().message)});
    }
}

}  // namespace highwater
