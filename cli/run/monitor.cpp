#include "cli/run/monitor.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <thread>

#include "cli/run/descriptors.hpp"
#include "cli/run/gpus.hpp"
#include "cli/run/meter.hpp"
#include "cli/run/plugin_figure.hpp"
#include "cli/shell/terminal.hpp"
#include "common/advice/suggestion.hpp"
#include "common/record/footprint.hpp"
#include "common/render/report.hpp"

namespace highwater::run {
namespace {

// How long a task that has ended waits for the step's other tasks to start.
constexpr Milliseconds wait_for_tasks = 2s;
constexpr timeval wait_for_report{20, 0};

std::optional<ucred> peer_of(const Descriptor& socket) {
    ucred peer{};
    socklen_t size = sizeof peer;
    if (getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return std::nullopt;
    return peer.uid == geteuid() ? std::optional(peer) : std::nullopt;
}

std::string how_measured(const Record& record) {
    if (record.usage.measured_by == MeasuredBy::probe) return "by the site's kernel probe";
    if (record.source != Source::pss) return "in the job's cgroup, while the command ran";
    return "in the command's own processes; tmpfs files count only where they are mapped";
}

// The report's text, a NUL, and the record.
std::string reply_for(Record record) {
    // Slurm sets this variable in every job. Any other way to find the file may ask slurmctld.
    const Site site = read_site(environment("SLURM_CONF"));
    if (record.source != Source::pss) use_plugin_figure(record, site);
    record.policy = policy_of(site);
    record.footprint = measure_footprint(record);

    // Without the plugin, nothing else will weigh the job's nodes, so each gives its own advice.
    Record alone = record;
    alone.job.node_count = 1;
    Lines lines = report_lines(alone, nullptr, cli::standard_output().charset);
    if (record.job.node_count > 1U) {
        lines.push_back(
            fmt::format("  {:<12}that is 1 of {} nodes; ask for the most that any needs", "note",
                        *record.job.node_count));
    }
    lines.push_back(fmt::format("  {:<12}{}", "measured", how_measured(record)));
    return "highwater: " + joined(lines, "\n") + "\n" + '\0' + to_report_json(record) + "\n";
}

class Server {
public:
    Server(Meter& meter, std::optional<GpuWatcher> gpus, Descriptor listener)
        : meter_(meter), gpus_(std::move(gpus)), listener_(std::move(listener)) {}

    void add_task(Descriptor socket) {
        const auto peer = peer_of(socket);
        if (!peer) return;
        if (joined_++ > 0) meter_.add_task(peer->pid);
        running_.push_back(std::move(socket));
        release_waiting_task();
    }

    // Until every task has ended, or has been killed.
    void serve() {
        Clock::time_point due = Clock::now();
        while (!running_.empty() || (waiting_ && Clock::now() < report_at_)) {
            if (Clock::now() >= due) due = meter_.run_due_work();
            await_tasks(waiting_ ? std::min(due, report_at_) : due);

            // After a kill, srun or MPI may well kill the other tasks before they can report.
            if (waiting_ && meter_.saw_a_kill()) break;
            if (!running_.empty()) release_waiting_task();
        }
        listener_ = {};
        if (waiting_) answer(waiting_, reply_for(record()));
        for (const Descriptor& task : running_) answer(task, {"\0", 1});
    }

private:
    Record record() {
        Record record = meter_.record();
        if (gpus_) {
            gpus_->finish();
            gpus_->describe(record);
        }
        return record;
    }

    static void answer(const Descriptor& task, std::string_view reply) {
        static_cast<void>(write_all(task.get(), reply, "the report"));
    }

    void release_waiting_task() {
        if (waiting_) answer(std::exchange(waiting_, {}), {"\0", 1});
    }

    void await_tasks(Clock::time_point deadline) {
        std::vector<pollfd> files{{listener_.get(), POLLIN, 0}};
        for (const Descriptor& task : running_) files.push_back({task.get(), POLLIN, 0});
        const std::chrono::nanoseconds left =
            std::max<Clock::duration>(deadline - Clock::now(), 0s);
        const timespec timeout{left / 1s, (left % 1s).count()};
        if (ppoll(files.data(), files.size(), &timeout, nullptr) <= 0) return;

        if (files.front().revents != 0) {
            add_task(Descriptor(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)));
            return;
        }
        const auto ready = std::ranges::find_if(files, [](pollfd file) { return file.revents; });
        const auto place = running_.begin() + (ready - files.begin() - 1);
        Descriptor task = std::move(*place);
        running_.erase(place);

        Outcome outcome;
        if (recv(task.get(), &outcome, sizeof outcome, MSG_WAITALL) != sizeof outcome) return;
        meter_.finish_task(outcome);
        waiting_ = std::move(task);
        const bool more_to_come = joined_ < meter_.place().tasks.size();
        report_at_ = Clock::now() + (more_to_come ? wait_for_tasks : 0s);
    }

    Meter& meter_;
    std::optional<GpuWatcher> gpus_;
    Descriptor listener_;
    std::vector<Descriptor> running_;
    std::size_t joined_ = 0;
    Descriptor waiting_;  // the task that has ended last, until another is known to be running
    Clock::time_point report_at_;
};

struct Meeting {
    Descriptor listener;  // if we came first
    Descriptor socket;    // if another task did
};

// The name is in the abstract namespace, so there is no file to clear away. Any user can take such
// a name, which is why each end checks who the other is.
Meeting meet_other_tasks(const Place& place, std::string_view purpose) {
    const std::string name = fmt::format(
        "highwater-run {} {} {} {:x}", HIGHWATER_VERSION, geteuid(), place.job.id,
        std::hash<std::string>{}(fmt::format("{} {} {}", place.job.node, place.step, purpose)));
    sockaddr_un address{AF_UNIX, {}};
    name.copy(&address.sun_path[1], sizeof address.sun_path - 1);
    const auto* const as_any = reinterpret_cast<const sockaddr*>(&address);

    // A connection is refused between the first task's bind() and its listen().
    for (int attempt = 0; attempt < 100; ++attempt) {
        Descriptor own(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
        setsockopt(own.get(), SOL_SOCKET, SO_SNDTIMEO, &wait_for_report, sizeof wait_for_report);
        if (bind(own.get(), as_any, sizeof address) == 0 && listen(own.get(), SOMAXCONN) == 0) {
            return {std::move(own), {}};
        }
        if (connect(own.get(), as_any, sizeof address) == 0) {
            return peer_of(own) ? Meeting{{}, std::move(own)} : Meeting{};
        }
        if (errno != ECONNREFUSED) break;
        std::this_thread::sleep_for(5ms);
    }
    return {};
}

}  // namespace

Result<Monitor> Monitor::join(const Place& place, std::string_view purpose) {
    Meeting meeting = place.tasks.size() > 1 ? meet_other_tasks(place, purpose) : Meeting{};
    Monitor monitor;
    monitor.socket_ = std::move(meeting.socket);
    if (monitor.socket_) return monitor;

    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
        return fail_call("open", "a socket");
    }
    monitor.socket_ = Descriptor(ends[0]);
    Descriptor monitors_end(ends[1]);
    const pid_t task = getpid();
    monitor.pid_ = fork();
    if (monitor.pid_ < 0) return fail_call("start", "the process that measures");
    if (monitor.pid_ > 0) {
        // The command must not start before the first sample.
        monitors_end = {};
        setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &wait_for_report, sizeof wait_for_report);
        if (char ready = 0; read(ends[0], &ready, 1) == 1) return monitor;
        return fail("the process that measures did not start");
    }

    try {
        setsid();  // out of reach of what is sent to the command's process group
        close_all_but({monitors_end.get(), meeting.listener.get()});
        if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
            files.rlim_cur = files.rlim_max;
            setrlimit(RLIMIT_NOFILE, &files);
        }
        auto gpus = start_gpu_watcher(place, task);
        if (place.limit) lock_code_in_memory();
        Meter meter(place);
        meter.add_task(task);
        static_cast<void>(write_all(monitors_end.get(), "\n", "the socket"));
        Server server(meter, std::move(gpus), std::move(meeting.listener));
        server.add_task(std::move(monitors_end));
        server.serve();
    } catch (const std::exception&) {
        _exit(1);  // the tasks see their sockets close, and say so
    }
    _exit(0);
}

Result<Report> Monitor::finish(const Outcome& outcome) {
    setsockopt(socket_.get(), SOL_SOCKET, SO_RCVTIMEO, &wait_for_report, sizeof wait_for_report);
    send(socket_.get(), &outcome, sizeof outcome, MSG_NOSIGNAL);
    std::string reply;
    std::array<char, 16384> block{};
    ssize_t length = 0;
    while ((length = TEMP_FAILURE_RETRY(read(socket_.get(), block.data(), block.size()))) > 0) {
        reply.append(block.data(), static_cast<std::size_t>(length));
    }
    const auto end = reply.find('\0');
    if (end == 0) return Report{};
    if (length < 0 && errno == EAGAIN) return fail("the process that measures did not answer");
    if (end == std::string::npos || !reply.ends_with('\n')) {
        return fail("the process that measures was killed");
    }
    if (pid_ > 0) waitpid(pid_, nullptr, 0);  // it has nothing left to do but exit
    return Report{reply.substr(0, end), reply.substr(end + 1)};
}

}  // namespace highwater::run
