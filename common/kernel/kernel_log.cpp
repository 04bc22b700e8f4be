#include "common/kernel/kernel_log.hpp"

#include <unistd.h>

#include <array>

#include "common/base/text.hpp"

namespace highwater {
namespace {

constexpr auto nowhere = std::string_view::npos;

// /dev/kmsg writes a backslash, and every byte that is not printable ASCII, as \xHH.
std::string from_log(std::string_view text) { return unescape(text, "\\x", 16); }

// Removes `key` and all that follows it from the text, and returns what followed.
std::optional<std::string_view> cut_off(std::string_view& text, std::string_view key,
                                        std::size_t at) {
    if (at == nowhere) return std::nullopt;
    const auto value = text.substr(at + key.size());
    text = text.substr(0, at);
    return value;
}

}  // namespace

// PRIORITY,SEQUENCE,...;oom-kill:constraint=...,oom_memcg=A,task_memcg=B,task=NAME,pid=1,uid=2
std::optional<OomKill> parse_oom_kill(std::string_view record) {
    std::string_view line = take_until(record, '\n');
    std::string_view header = take_until(line, ';');

    // Lines written by programs have a facility, which makes their priority 8 or more.
    if (parse_number(take_until(header, ',')).value_or(8) >= 8) return std::nullopt;
    if (!line.starts_with("oom-kill:")) return std::nullopt;
    const auto sequence = parse_number(take_until(header, ','));

    // The name can imitate any key, so the keys after it are sought from the right.
    const auto last = [&](std::string_view key) { return cut_off(line, key, line.rfind(key)); };
    const auto first = [&](std::string_view key) { return cut_off(line, key, line.find(key)); };
    last(",uid=");
    const auto pid = parse_number<pid_t>(last(",pid=").value_or(""));
    const auto name = first(",task=");
    const auto victim = first(",task_memcg=");
    const auto limited = first(",oom_memcg=");
    if (!pid || !name || !victim) return std::nullopt;
    return OomKill{*pid, from_log(*name), from_log(*victim), from_log(limited.value_or("")),
                   sequence};
}

KernelLog::KernelLog(const std::string& path) {
    auto log = open_file(path, O_RDONLY | O_NONBLOCK);
    if (log && lseek(log->get(), 0, SEEK_END) >= 0) log_ = std::move(*log);
}

std::vector<OomKill> KernelLog::new_kills() {
    // The limit gets us out again when the kernel logs as fast as we read.
    constexpr int most_records = 100'000;
    std::vector<OomKill> kills;
    std::array<char, 8192> record{};
    for (int count = 0; log_ && count < most_records; ++count) {
        const ssize_t length = read(log_.get(), record.data(), record.size());
        if (length < 0 && errno == EPIPE) continue;  // the ring has overwritten some records
        if (length <= 0) break;
        if (auto kill = parse_oom_kill({record.data(), static_cast<std::size_t>(length)})) {
            kills.push_back(std::move(*kill));
        }
    }
    return kills;
}

}  // namespace highwater
