#include "cli/top/screen.hpp"

#include <poll.h>
#include <unistd.h>

#include <csignal>

#include "cli/shell/terminal.hpp"

namespace highwater::cli {
namespace {

// NOLINTNEXTLINE(cppcoreguidelines-avoid-non-const-global-variables): a handler has no other way.
volatile std::sig_atomic_t told_to_stop = 0;

void note_signal(int number) {
    if (number != SIGWINCH) told_to_stop = 1;
}

}  // namespace

Screen::Screen() {
    struct sigaction action {};
    action.sa_handler = note_signal;
    action.sa_flags = SA_RESTART;  // which poll() ignores
    for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGWINCH}) {
        sigaction(number, &action, nullptr);
    }
    if (termios mode{}; tcgetattr(STDIN_FILENO, &mode) == 0) {
        keyboard_ = mode;
        mode.c_lflag &= ~static_cast<tcflag_t>(ICANON | ECHO);
        mode.c_cc[VMIN] = 1;
        mode.c_cc[VSUSP] = _POSIX_VDISABLE;  // a stopped process could not give the screen back
        tcsetattr(STDIN_FILENO, TCSANOW, &mode);
    }
    print("\033[?1049h");  // the alternate screen
}

Screen::~Screen() {
    print("\033[?1049l");
    if (keyboard_) tcsetattr(STDIN_FILENO, TCSANOW, &*keyboard_);
}

// Each line overwrites the one before it, since clearing the screen first would flicker.
Result<> Screen::draw(const std::vector<std::string>& lines) {
    std::string frame = "\033[H";
    for (const std::string& line : lines) frame += line + "\033[K\n";
    print(frame + "\033[J");
    return flush_output();
}

bool Screen::wait(Milliseconds time) const {
    pollfd input{keyboard_ ? STDIN_FILENO : -1, POLLIN, 0};
    if (told_to_stop == 0 && poll(&input, 1, static_cast<int>(time.count())) > 0) {
        char key = 0;
        if (read(STDIN_FILENO, &key, 1) != 1 || key == 'q' || key == 'Q') return false;
    }
    return told_to_stop == 0;
}

}  // namespace highwater::cli
