// Whatever is accepted as a table of samples can be judged, reported on and drawn.

#include "cli/leak/table.hpp"

#include <cstdlib>

#include "cli/leak/report.hpp"

using namespace highwater;

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
    const auto samples = leak::parse_table({data, size});
    if (!samples) {
        if (!samples.error().message.starts_with("line ")) std::abort();
        return 0;
    }
    if (const auto found = leak::diagnose(*samples, {})) {
        leak::report_text(*found, {});
        leak::draw_runs({&*found});
    }
    return 0;
}
