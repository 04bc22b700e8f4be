#include "common/kernel/taskstats.hpp"

#include <linux/genetlink.h>
#include <linux/taskstats.h>
#include <sched.h>
#include <sys/socket.h>

#include <array>
#include <cstring>

#include "common/base/text.hpp"

namespace highwater {
namespace {

constexpr std::size_t netlink_headers = sizeof(nlmsghdr) + sizeof(genlmsghdr);

// A structure's first bytes. Those that the text is too short for are zero.
template <class T>
T read_as(std::string_view bytes) {
    T value{};
    std::memcpy(&value, bytes.data(), std::min(bytes.size(), sizeof value));
    return value;
}

std::string_view netlink_attribute(std::string_view attributes, std::uint16_t type) {
    while (attributes.size() >= sizeof(nlattr)) {
        const auto header = read_as<nlattr>(attributes);
        if (header.nla_len < sizeof header || header.nla_len > attributes.size()) break;
        if ((header.nla_type & NLA_TYPE_MASK) == type) {
            return attributes.substr(sizeof header, header.nla_len - sizeof header);
        }
        const auto padded = static_cast<std::size_t>(NLA_ALIGN(header.nla_len));
        attributes.remove_prefix(std::min(padded, attributes.size()));
    }
    return "";
}

std::string_view attributes_of(std::string_view message) {
    return message.substr(std::min(message.size(), netlink_headers));
}

// The kernel has answered, if only with an error, by the time that this returns.
Result<std::string> ask_kernel(const Descriptor& socket, std::uint16_t family, std::uint8_t command,
                               std::uint16_t attribute, const std::string& text,
                               std::uint16_t flags = 0) {
    struct {
        nlmsghdr message;
        genlmsghdr generic;
        nlattr attribute;
    } header{};
    const std::size_t length = text.size() + 1;
    header.message = {static_cast<std::uint32_t>(sizeof header + length), family,
                      static_cast<std::uint16_t>(NLM_F_REQUEST | flags), 0, 0};
    header.generic = {command, 1, 0};
    header.attribute = {static_cast<std::uint16_t>(sizeof(nlattr) + length), attribute};
    const std::string request =
        std::string(reinterpret_cast<const char*>(&header), sizeof header) + text + '\0';

    std::string answer(4096, '\0');
    if (send(socket.get(), request.data(), request.size(), 0) < 0 ||
        recv(socket.get(), answer.data(), answer.size(), 0) < 0) {
        return fail_call("ask for", "exit records");
    }
    const int error = read_as<nlmsghdr>(answer).nlmsg_type == NLMSG_ERROR
                          ? -read_as<int>(std::string_view(answer).substr(sizeof(nlmsghdr)))
                          : 0;
    if (error != 0) return fail_call("ask for", "exit records", error);
    return answer;
}

// One cpu_set_t holds 1,024 CPUs, and the kernel refuses a mask that is shorter than its own.
using CpuMask = std::array<cpu_set_t, 8>;
constexpr std::size_t mask_size = sizeof(CpuMask);

// A task can move to any CPU of the job's cpuset, which this thread is in too. Asking for every CPU
// tells which those are.
std::string cpus_of_step(const std::vector<pid_t>& tasks) {
    CpuMask own;
    CpuMask all;
    std::memset(all.data(), 0xff, mask_size);
    if (sched_getaffinity(0, mask_size, own.data()) != 0) return "";
    sched_setaffinity(0, mask_size, all.data());
    sched_getaffinity(0, mask_size, all.data());
    sched_setaffinity(0, mask_size, own.data());
    for (const pid_t task : tasks) {
        if (sched_getaffinity(task, mask_size, own.data()) != 0) continue;
        CPU_OR_S(mask_size, all.data(), all.data(), own.data());
    }

    std::vector<std::string> numbers;
    for (std::size_t cpu = 0; cpu < all.size() * CPU_SETSIZE; ++cpu) {
        if (CPU_ISSET_S(cpu, mask_size, all.data())) numbers.push_back(std::to_string(cpu));
    }
    return joined(numbers, ",");
}

}  // namespace

std::optional<ExitRecord> parse_exit_record(std::string_view message) {
    const auto of_thread = netlink_attribute(attributes_of(message), TASKSTATS_TYPE_AGGR_PID);
    const auto stats = read_as<taskstats>(netlink_attribute(of_thread, TASKSTATS_TYPE_STATS));

    // Versions only add fields at the end, but for 15, which Linux 6.14 alone has.
    if (stats.version == 0 || (stats.version == 15) != (TASKSTATS_VERSION == 15))
        return std::nullopt;

    ExitRecord exit;
    exit.process.pid = static_cast<pid_t>(stats.ac_pid);
#if TASKSTATS_VERSION >= 12
    if (stats.ac_tgid != 0) exit.process.pid = static_cast<pid_t>(stats.ac_tgid);
#endif
    exit.process.name.assign(stats.ac_comm, strnlen(stats.ac_comm, sizeof stats.ac_comm));
    exit.process.peak = kib(stats.hiwater_rss);
    exit.process.address_space = kib(stats.hiwater_vm);
    exit.process.unbacked = Bytes{stats.write_char} - Bytes{stats.write_bytes};
    exit.parent = static_cast<pid_t>(stats.ac_ppid);
    exit.orphan = exit.parent == 1 && stats.ac_uid != 0;
    return exit;
}

Result<ExitListener> ExitListener::open(const std::vector<pid_t>& tasks) {
    Descriptor socket(
        ::socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_GENERIC));
    if (!socket) return fail_call("ask for", "exit records");

    // Records wait here until the next sample. This is room for a few thousand.
    const int room = 2 << 20;
    setsockopt(socket.get(), SOL_SOCKET, SO_RCVBUFFORCE, &room, sizeof room);

    const auto family = ask_kernel(socket, GENL_ID_CTRL, CTRL_CMD_GETFAMILY, CTRL_ATTR_FAMILY_NAME,
                                   TASKSTATS_GENL_NAME);
    if (!family) return fail(family.error());

    ExitListener listener;
    listener.family_ =
        read_as<std::uint16_t>(netlink_attribute(attributes_of(*family), CTRL_ATTR_FAMILY_ID));
    listener.cpus_ = cpus_of_step(tasks);
    if (listener.cpus_.empty()) return fail_call("list", "this step's CPUs");
    const auto listening =
        ask_kernel(socket, listener.family_, TASKSTATS_CMD_GET, TASKSTATS_CMD_ATTR_REGISTER_CPUMASK,
                   listener.cpus_, NLM_F_ACK);
    if (!listening) return fail(listening.error());
    listener.socket_ = std::move(socket);
    return listener;
}

ExitListener::~ExitListener() {
    if (!socket_) return;
    static_cast<void>(ask_kernel(socket_, family_, TASKSTATS_CMD_GET,
                                 TASKSTATS_CMD_ATTR_DEREGISTER_CPUMASK, cpus_));
}

std::vector<ExitRecord> ExitListener::take() {
    // The limit gets us out again when processes exit as fast as we read.
    constexpr int most_records = 10'000;
    std::vector<ExitRecord> exits;
    std::array<char, 4096> message{};
    for (int count = 0; count < most_records; ++count) {
        const ssize_t length = recv(socket_.get(), message.data(), message.size(), 0);
        if (length < 0 && errno != ENOBUFS) return exits;
        const std::string_view text(message.data(),
                                    length < 0 ? 0 : static_cast<std::size_t>(length));
        if (read_as<nlmsghdr>(text).nlmsg_type == NLMSG_ERROR)
            continue;  // the registration's receipt
        auto exit = parse_exit_record(text);
        if (exit) exits.push_back(std::move(*exit));
        lost_ = lost_ || !exit;
    }
    lost_ = true;
    return exits;
}

}  // namespace highwater
