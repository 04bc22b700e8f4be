// Whatever is accepted as a record can be reported on, merged, written and read again.

#include <cstdlib>

#include "common/record/json.hpp"
#include "common/render/report.hpp"

using namespace highwater;

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
    auto record = parse_record({data, size});
    if (!record) return 0;
    if (!parse_record(to_json(*record))) std::abort();

    if (report_lines(*record, nullptr, Charset::utf8).size() > longest_report) std::abort();
    for (const StepRecord& step : record->steps) {
        report_lines(*record, &step, Charset::ascii);
        oom_lines(*record, step, Charset::ascii);
    }
    merge_into(*record, *record);
    return 0;
}
