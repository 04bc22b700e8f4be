#include "cli/node/process_table.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <future>
#include <thread>

#include "common/base/file.hpp"
#include "common/base/text.hpp"

namespace highwater::cli {

std::string ProcessTable::path(pid_t pid, std::string_view file) const {
    return fmt::format("{}/{}/{}", proc_, pid, file);
}

std::optional<Process> ProcessTable::find(pid_t pid) const {
    const auto status = read_file(path(pid, "status"));
    if (!status) return std::nullopt;
    Process process;
    process.pid = pid;
    for (auto line : split(*status, '\n')) {
        const auto key = take_until(line, ':');
        line = trim(line);
        if (key == "Name") process.name = line;
        if (key == "State" && !line.empty()) process.state = line.front();
        if (key == "PPid") process.parent = parse_number<pid_t>(line).value_or(0);
        if (key == "Uid") process.user = parse_number<uid_t>(take_until(line, '\t')).value_or(0);
        if (key == "Threads") process.threads = parse_number(line).value_or(0);
    }
    return process;
}

Result<std::vector<Process>> ProcessTable::named(std::string_view name) const {
    const auto entries = list_folder(proc_);
    if (!entries) return fail(entries.error());
    if (!find(1)) return fail(proc_ + " hides other users' processes; run this as root");

    constexpr std::size_t kept_by_kernel = 15;
    const std::string comm = std::string(name.substr(0, kept_by_kernel)) + "\n";
    std::vector<Process> found;
    for (const std::string& entry : *entries) {
        const auto pid = parse_number<pid_t>(entry);
        if (!pid || text_of(path(*pid, "comm")) != comm) continue;
        auto process = find(*pid);
        // A main thread that has ended before the others shows as a zombie too.
        if (process && (process->state != 'Z' || process->threads > 1)) {
            found.push_back(std::move(*process));
        }
    }
    std::ranges::sort(found, {}, &Process::pid);
    return found;
}

Result<std::vector<Process>> ProcessTable::daemons(std::string_view name) const {
    return named(name).map([](const std::vector<Process>& all) {
        std::vector<Process> parents;
        std::ranges::copy_if(all, std::back_inserter(parents), [&](const Process& process) {
            return !std::ranges::binary_search(all, process.parent, {}, &Process::pid);
        });
        return parents;
    });
}

// The read runs on a thread, which is abandoned if it is late. The kernel waits for these locks in
// a killable sleep, so that thread does not hold up our exit.
Result<std::string> ProcessTable::read(pid_t pid, std::string_view file) const {
    const std::string whole = path(pid, file);
    std::packaged_task<Result<std::string>()> task([whole] { return read_file(whole, mib(256)); });
    auto text = task.get_future();
    std::thread reader(std::move(task));
    if (text.wait_for(5s) == std::future_status::ready) {
        reader.join();
        return text.get();
    }
    reader.detach();
    return fail_call("read", whole, ETIMEDOUT);
}

Result<std::vector<std::string>> ProcessTable::command_line(pid_t pid) const {
    return read(pid, "cmdline").map([](const std::string& text) {
        const auto words = split(text, '\0');
        return std::vector<std::string>(words.begin(), words.end());
    });
}

std::optional<std::uint64_t> ProcessTable::start_of(pid_t pid) const {
    const std::string stat = read(pid, "stat").value_or("");
    const auto after_name = split(std::string_view(stat).substr(stat.rfind(')') + 1), ' ');
    constexpr std::size_t starttime = 22 - 3;  // see proc(5)
    return starttime < after_name.size() ? parse_number(after_name[starttime]) : std::nullopt;
}

std::optional<Milliseconds> ProcessTable::age_of(pid_t pid) const {
    const std::string uptime = text_of(proc_ + "/uptime");
    const auto now = parse_duration(std::string_view(uptime).substr(0, uptime.find(' ')));
    const auto start = start_of(pid);
    if (!now || !start) return std::nullopt;
    return *now - Milliseconds(static_cast<std::int64_t>(*start) * 1000 / sysconf(_SC_CLK_TCK));
}

bool ProcessTable::has_mapped(pid_t pid, std::string_view file_name) const {
    return read(pid, "maps").value_or("").find(fmt::format("/{}", file_name)) != std::string::npos;
}

}  // namespace highwater::cli
