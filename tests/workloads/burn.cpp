// A workload of known size, whose arguments are its scenario:
//
//     burn hold 50 write /scratch/f 400 spike 300 sleep 1
//
// Sizes are MiB and times are seconds. To add a verb, add a row to `verbs()`.

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <functional>
#include <map>
#include <random>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <system_error>
#include <thread>
#include <vector>

namespace {

constexpr std::size_t page = 4096;
constexpr std::size_t mebibyte = std::size_t{1} << 20U;

using Region = std::span<char>;

struct Action;
using Script = std::vector<Action>;

struct Verb {
    std::string_view name;
    std::string_view parameters;  // Words; a last "{}" stands for a block of further verbs.
    std::string_view help;
    void (*perform)(const Action&);
};

struct Action {
    const Verb* verb;
    std::vector<std::string> words;
    Script block;

    [[nodiscard]] const char* text(std::size_t index) const { return words.at(index).c_str(); }
    [[nodiscard]] double number(std::size_t index) const { return std::stod(words.at(index)); }
    [[nodiscard]] int integer(std::size_t index) const { return std::stoi(words.at(index)); }
    [[nodiscard]] std::size_t bytes(std::size_t index) const {
        return static_cast<std::size_t>(number(index) * mebibyte);
    }
};

// Memory that this process holds, by name. Unnamed regions share the name "".
std::multimap<std::string, Region>& regions() {
    static std::multimap<std::string, Region> held;
    return held;
}

Region region_named(const std::string& name) {
    const auto found = regions().find(name);
    if (found == regions().end()) throw std::invalid_argument("nothing is called " + name);
    return found->second;
}

template <typename Integer>
Integer must(Integer result) {
    if (result < 0) throw std::system_error(errno, std::generic_category());
    return result;
}

void perform(const Script& script) {
    for (const Action& action : script) {
        try {
            action.verb->perform(action);
        } catch (const std::exception& error) {
            throw std::runtime_error(std::string(action.verb->name) + ": " + error.what());
        }
    }
}

void sleep_for(double seconds) {
    std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
}

void say(const std::string& line) { must(dprintf(STDOUT_FILENO, "%s\n", line.c_str())); }

// Memory

Region map(std::size_t size, int protection, int flags, int descriptor = -1) {
    void* start = mmap(nullptr, size, protection, flags, descriptor, 0);
    if (start == MAP_FAILED) must(-1);
    return {static_cast<char*>(start), size};
}

void dirty(Region region) {
    for (std::size_t at = 0; at < region.size(); at += page) {
        *static_cast<volatile char*>(&region[at]) = 1;
    }
}

void read_pages(Region region) {
    for (std::size_t at = 0; at < region.size(); at += page) {
        [[maybe_unused]] const char byte = *static_cast<volatile char*>(&region[at]);
    }
}

Region touch(std::size_t size, int sharing = MAP_PRIVATE) {
    const Region region = map(size, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS);
    dirty(region);
    return region;
}

void unmap(Region region) { must(munmap(region.data(), region.size())); }

void release(const Action& action) {
    unmap(region_named(action.text(0)));
    regions().erase(regions().find(action.text(0)));
}

void ramp(const Action& action) {
    const int steps = action.integer(0);
    for (int step = 0; step < steps; ++step) {
        regions().emplace("", touch(mebibyte));
        sleep_for(action.number(1) / steps);
    }
}

// Gives back all but the first page of each 2 MiB, which leaves every huge page partly mapped.
void thin_out(const Action& action) {
    const Region region = region_named(action.text(0));
    constexpr std::size_t huge = 2 * mebibyte;
    must(madvise(region.data(), region.size(), MADV_NOHUGEPAGE));  // or they would be filled again
    for (std::size_t at = 0; at < region.size(); at += huge) {
        const std::size_t size = std::min(huge, region.size() - at) - page;
        must(madvise(&region[at + page], size, MADV_DONTNEED));
    }
}

void time_churn(const Action& action) {
    const int rounds = action.integer(0);
    const auto size = static_cast<std::size_t>(action.integer(1)) * 1024;
    const auto start = std::chrono::steady_clock::now();
    for (int round = 0; round < rounds; ++round) unmap(touch(size));
    say(std::to_string((std::chrono::steady_clock::now() - start).count() / rounds));
}

void reread(const Action& /*action*/) {
    for (const auto& [name, region] : regions()) read_pages(region);
}

// The segment outlives its mapping, and goes when the process does.
void hold_segment(const Action& action) {
    const int segment = must(shmget(IPC_PRIVATE, action.bytes(0), 0600));
    const Region region{static_cast<char*>(shmat(segment, nullptr, 0)), action.bytes(0)};
    must(shmctl(segment, IPC_RMID, nullptr));
    dirty(region);
    must(madvise(region.data(), region.size(), MADV_DONTNEED));
}

// The first job to come fills the segment, which stays until ipcrm. Later ones read it.
void attach_segment(const Action& action) {
    const int made = shmget(action.integer(0), action.bytes(1), IPC_CREAT | IPC_EXCL | 0600);
    const int segment = made >= 0 ? made : must(shmget(action.integer(0), 0, 0));
    const Region region{static_cast<char*>(shmat(segment, nullptr, 0)), action.bytes(1)};
    made >= 0 ? dirty(region) : read_pages(region);
}

// Half of each page is random, so that it compresses to a little over half its size.
void hold_noise(const Action& action) {
    const Region region = map(action.bytes(0), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS);
    std::mt19937_64 random;
    for (std::size_t at = 0; at < region.size(); at += page) {
        std::generate_n(reinterpret_cast<std::uint64_t*>(&region[at]), page / 16, std::ref(random));
    }
}

// Each thread takes address space for its stack, and hardly any memory.
void start_threads(const Action& action) {
    for (int thread = 0; thread < action.integer(0); ++thread) std::thread(pause).detach();
}

// Reading one byte in each 2 MiB maps the shared zero page, through a page table of its own.
void hold_page_tables(const Action& action) {
    constexpr std::size_t entries = page / sizeof(void*);
    const Region region =
        map(action.bytes(0) * entries, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE);
    must(madvise(region.data(), region.size(), MADV_NOHUGEPAGE));
    for (std::size_t at = 0; at < region.size(); at += entries * page) {
        read_pages(region.subspan(at, 1));
    }
}

// Leaves unread data in as many pipes, or pairs of sockets, as it takes.
void hold_buffers(const Action& action, bool sockets) {
    const std::vector<char> data(32 * page);
    for (std::size_t held = 0; held < action.bytes(0); held += data.size()) {
        std::array<int, 2> ends{};
        must(sockets ? socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) : pipe(ends.data()));
        if (!sockets) must(fcntl(ends[1], F_SETPIPE_SZ, data.size()));
        must(write(ends[1], data.data(), data.size()));
        close(ends[1]);
    }
}

// Each name that is not found leaves a dentry of 192 bytes, which the kernel can reclaim.
void look_up_names(const Action& action) {
    for (std::size_t name = 0; name < action.bytes(0) / 192; ++name) {
        [[maybe_unused]] const int missing = access(std::to_string(name).c_str(), F_OK);
    }
}

// Files

class File {
public:
    File(const char* path, int flags) : descriptor_(must(open(path, flags | O_CLOEXEC, 0644))) {}
    File(const File&) = delete;
    File(File&&) = delete;
    File& operator=(const File&) = delete;
    File& operator=(File&&) = delete;
    ~File() { close(descriptor_); }

    [[nodiscard]] int descriptor() const { return descriptor_; }
    [[nodiscard]] std::size_t size() const {
        return static_cast<std::size_t>(must(lseek(descriptor_, 0, SEEK_END)));
    }

private:
    int descriptor_;
};

using Buffer = std::array<char, 64 * page>;

void write_file(const Action& action) {
    const File file(action.text(0), O_WRONLY | O_CREAT | O_APPEND);
    const Buffer buffer{1};
    for (std::size_t left = action.bytes(1); left > 0;) {
        const std::size_t size = std::min(left, buffer.size());
        left -= static_cast<std::size_t>(must(write(file.descriptor(), buffer.data(), size)));
    }
}

void read_file(const Action& action) {
    const File file(action.text(0), O_RDONLY);
    Buffer buffer{};
    while (must(read(file.descriptor(), buffer.data(), buffer.size())) > 0) {
    }
}

void make_empty_files(const Action& action) {
    must(mkdir(action.text(0), 0700));
    for (int file = 0; file < action.integer(1); ++file) {
        must(mknod((action.words.at(0) + "/" + std::to_string(file)).c_str(), S_IFREG | 0600, 0));
    }
}

void allocate_briefly(const Action& action) {
    const int file = must(memfd_create("burn", 0));
    must(fallocate(file, 0, 0, static_cast<off_t>(action.bytes(0))));
    close(file);
}

void make_sparse(const Action& action) {
    const File file(action.text(0), O_WRONLY | O_CREAT);
    must(ftruncate(file.descriptor(), static_cast<off_t>(action.bytes(1))));
}

void map_file(const Action& action) {
    const File file(action.text(0), O_RDWR);
    const Region region = map(file.size(), PROT_READ | PROT_WRITE, MAP_SHARED, file.descriptor());
    read_pages(region);
    regions().emplace(action.text(0), region);
}

void evict(const Action& action) {
    const File file(action.text(0), O_RDONLY);
    must(fdatasync(file.descriptor()));
    posix_fadvise(file.descriptor(), 0, 0, POSIX_FADV_DONTNEED);
}

void await_file(const Action& action) {
    while (access(action.text(0), F_OK) != 0) sleep_for(0.1);
}

// The write fault sleeps on the frozen filesystem holding the mapping's lock for reading.
// mprotect queues for writing, and every later reader of /proc/PID queues behind it.
void jam(const Action& action) {
    const Region region = region_named(action.text(0));
    const std::jthread writer([region] { dirty(region.first(1)); });
    sleep_for(0.5);
    const std::jthread protector(
        [region] { mprotect(region.data(), region.size(), PROT_READ | PROT_WRITE | PROT_EXEC); });
}

// Processes

[[noreturn]] void finish(const std::function<void()>& work) {
    try {
        work();
    } catch (const std::exception& error) {
        dprintf(STDERR_FILENO, "burn: %s\n", error.what());
        _exit(2);
    }
    _exit(0);
}

void fork_children(const Action& action) {
    for (int child = 0; child < action.integer(0); ++child) {
        if (must(fork()) == 0) finish([&] { perform(action.block); });
    }
}

void daemonise(const Action& action) {
    const pid_t child = must(fork());
    if (child == 0) {
        finish([&] {
            must(setsid());
            if (must(fork()) == 0) perform(action.block);
        });
    }
    must(waitpid(child, nullptr, 0));
}

void wait_for_children(const Action& /*action*/) {
    while (wait(nullptr) > 0) {
    }
}

void on_rank(const Action& action) {
    const char* rank = secure_getenv("SLURM_PROCID");
    if (rank != nullptr && action.words.at(0) == rank) perform(action.block);
}

void repeat(const Action& action) {
    for (int round = 0; round < action.integer(0); ++round) perform(action.block);
}

void spin(const Action& action) {
    const auto end = std::clock() + static_cast<std::clock_t>(action.number(0) * CLOCKS_PER_SEC);
    while (std::clock() < end) {
        for (volatile int turn = 0; turn < 1'000'000;) turn = turn + 1;
    }
}

sigset_t signal_named(std::string_view name) {
    for (int number = 1; number < SIGRTMIN; ++number) {
        const char* known = sigabbrev_np(number);
        if (known == nullptr || name != known) continue;
        sigset_t set{};
        sigaddset(&set, number);
        return set;
    }
    throw std::invalid_argument("name the signal as in USR1");
}

void block_signal(const Action& action) {
    const sigset_t set = signal_named(action.text(0));
    pthread_sigmask(SIG_BLOCK, &set, nullptr);
}

void catch_signal(const Action& action) {
    block_signal(action);
    const sigset_t set = signal_named(action.text(0));
    int number = 0;
    sigwait(&set, &number);
    say("caught " + action.words.at(0));
}

const std::vector<Verb>& verbs() {
    using A = const Action&;
    static const std::vector<Verb> table{
        {"hold", "MIB", "touch private memory and keep it",
         [](A a) { regions().emplace("", touch(a.bytes(0))); }},
        {"alloc", "NAME MIB", "hold, under a name",
         [](A a) { regions().emplace(a.text(0), touch(a.bytes(1))); }},
        {"free", "NAME", "unmap what alloc or map made", release},
        {"spike", "MIB", "touch memory and free it at once", [](A a) { unmap(touch(a.bytes(0))); }},
        {"churn", "COUNT KIB", "spike so often, and print the nanoseconds for each", time_churn},
        {"thin", "NAME", "free all but a page of each huge page", thin_out},
        {"ramp", "MIB SECONDS", "hold a little more at a time", ramp},
        {"share", "MIB", "hold memory that children will share",
         [](A a) { regions().emplace("", touch(a.bytes(0), MAP_SHARED)); }},
        {"reread", "", "read every page held", reread},
        {"dirty", "NAME", "write every page of it", [](A a) { dirty(region_named(a.text(0))); }},
        {"lock", "", "lock all that is mapped", [](A) { must(mlockall(MCL_CURRENT)); }},
        {"lazy-free", "NAME", "let the kernel take it back when it likes",
         [](A a) {
             const Region region = region_named(a.text(0));
             must(madvise(region.data(), region.size(), MADV_FREE));
         }},
        {"hugetlb", "MIB", "hold pages from hugetlbfs",
         [](A a) { touch(a.bytes(0), MAP_PRIVATE | MAP_HUGETLB); }},
        {"sysv", "MIB", "hold a System V segment", hold_segment},
        {"attach", "KEY MIB", "read this System V segment, or fill it and leave it",
         attach_segment},
        {"fallocate", "MIB", "take memory with no page fault, and free it at once",
         allocate_briefly},
        {"noise", "MIB", "hold memory that compresses poorly", hold_noise},
        {"threads", "COUNT", "start threads that do nothing", start_threads},
        {"page-tables", "MIB", "hold page tables that map nothing", hold_page_tables},
        {"pipes", "MIB", "hold unread pipes", [](A a) { hold_buffers(a, false); }},
        {"sockets", "MIB", "hold unread sockets", [](A a) { hold_buffers(a, true); }},
        {"dentries", "MIB", "fill the kernel's cache of names", look_up_names},
        {"small-pages", "", "use no transparent huge pages from here on",
         [](A) { must(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0)); }},

        {"write", "FILE MIB", "append to a file", write_file},
        {"sync", "FILE", "write it to its disk",
         [](A a) { must(fdatasync(File(a.text(0), O_RDONLY).descriptor())); }},
        {"read", "FILE", "read it all", read_file},
        {"empty-files", "FOLDER COUNT", "make a folder of empty files", make_empty_files},
        {"sparse", "FILE MIB", "make a file with nothing in the page cache", make_sparse},
        {"map", "FILE", "map it shared, under its own name, and read every page", map_file},
        {"evict", "FILE", "drop it from the page cache", evict},
        {"delete", "FILE", "unlink it", [](A a) { must(unlink(a.text(0))); }},
        {"jam", "FILE", "block readers of /proc/PID until this mapped file thaws", jam},

        {"fork", "COUNT {}", "start children that do the block and exit", fork_children},
        {"daemon", "{}", "do the block in an orphan with its own session", daemonise},
        {"wait", "", "wait for all children", wait_for_children},
        {"rank", "RANK {}", "do the block only in this Slurm task", on_rank},
        {"repeat", "COUNT {}", "do the block so many times", repeat},
        {"name", "TEXT", "set the process's name",
         [](A a) { must(prctl(PR_SET_NAME, a.text(0), 0, 0, 0)); }},
        {"cpu", "SECONDS", "use this much CPU time", spin},
        {"exec", "PROGRAM", "become this program",
         [](A a) { must(execlp(a.text(0), a.text(0), nullptr)); }},
        {"exit", "STATUS", "exit", [](A a) { _exit(a.integer(0)); }},

        {"sleep", "SECONDS", "do nothing", [](A a) { sleep_for(a.number(0)); }},
        {"pause", "", "do nothing until killed", [](A) { pause(); }},
        {"ready", "FILE", "create this file", [](A a) { File(a.text(0), O_WRONLY | O_CREAT); }},
        {"await", "FILE", "wait until it exists", await_file},
        {"say", "TEXT", "print a line", [](A a) { say(a.text(0)); }},
        {"block", "SIGNAL", "keep the signal for a later catch", block_signal},
        {"catch", "SIGNAL", "wait for the signal, then print \"caught SIGNAL\"", catch_signal},
    };
    return table;
}

using Words = std::span<char*>;

std::string take(Words& words) {
    if (words.empty()) throw std::invalid_argument("the scenario ends too soon");
    std::string word = words.front();
    words = words.subspan(1);
    return word;
}

Script parse(Words& words, bool in_block) {
    Script script;
    while (in_block || !words.empty()) {
        const std::string name = take(words);
        if (in_block && name == "}") break;
        const auto verb = std::ranges::find(verbs(), name, &Verb::name);
        if (verb == verbs().end()) throw std::invalid_argument("no verb is called " + name);

        const std::string_view parameters = verb->parameters;
        const bool has_block = parameters.ends_with("{}");
        auto count = parameters.empty() ? 0 : 1 + std::ranges::count(parameters, ' ');
        if (has_block) --count;

        Action action{&*verb, {}, {}};
        while (count-- > 0) action.words.push_back(take(words));
        if (has_block) {
            if (take(words) != "{") throw std::invalid_argument(name + " needs a { block }");
            action.block = parse(words, true);
        }
        script.push_back(std::move(action));
    }
    return script;
}

void print_verbs() {
    for (const Verb& verb : verbs()) {
        std::string line = std::string(verb.name) + " " + std::string(verb.parameters);
        line.resize(26, ' ');
        say(line.append(verb.help));
    }
}

}  // namespace

int main(int argc, char** argv) {
    finish([&] {
        Words words = Words(argv, static_cast<std::size_t>(argc)).subspan(1);
        if (words.empty()) print_verbs();
        perform(parse(words, false));
    });
}
