#include "plugins/task_epilog.hpp"

namespace highwater {
namespace {

std::function<void()>& task_epilog_listener() {
    static std::function<void()> listener;
    return listener;
}

}  // namespace

void on_task_epilog_ended(std::function<void()> listener) {
    task_epilog_listener() = std::move(listener);
}

void announce_task_epilog_ended() {
    if (task_epilog_listener()) task_epilog_listener()();
}

}  // namespace highwater
