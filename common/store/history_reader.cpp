#include "common/store/history_reader.hpp"

#include "common/base/identity.hpp"
#include "common/store/history_folder.hpp"
#include "common/store/layout.hpp"

namespace highwater {
namespace {

// A record is filed under the day on which it arrived, which can be long after its job ended.
// Looking this far ahead and no further keeps a search for a job without a record short.
constexpr Milliseconds latest_arrival = 7 * 24h;

class HistoryReader {
public:
    HistoryReader(const HistoryQuery& where, RecordSearch& search)
        : where_(where), search_(search), missing_(where.nodes.begin(), where.nodes.end()) {}

    void read_folder(const Result<Owned>& folder) {
        if (!folder) return;
        std::set<std::string> days;
        for (const std::string& name : names_in(folder->file)) {
            if (auto day = layout::day_in(name)) days.insert(std::move(*day));
        }
        if (where_.ended) {
            days.erase(days.upper_bound(layout::day_folder(*where_.ended + latest_arrival)),
                       days.end());
        }
        for (auto day = days.lower_bound(layout::day_folder(where_.since));
             day != days.end() && !done(); ++day) {
            read_day(*folder, *day);
        }
    }

    [[nodiscard]] bool done() const { return !where_.nodes.empty() && missing_.empty(); }

private:
    // The nodes' files go only once the day is packed, so in this order no record is missed.
    void read_day(const Owned& folder, const std::string& day) {
        if (const auto loose = folder.open_folder(day); is_there(loose)) {
            auto names = where_.nodes.empty() ? names_in(loose->file) : std::vector<std::string>{};
            for (const std::string& node : missing_) names.push_back(layout::node_file(node));
            for (const std::string& name : names) {
                const auto lines = loose->open(name, O_RDONLY);
                if (is_there(lines)) search_.read(lines->file, lines->path);
            }
        }
        const auto packed = folder.open(layout::packed_day(day), O_RDONLY);
        if (is_there(packed)) search_.read_sorted(packed->file, packed->path);

        std::erase_if(search_.records, [&](const Record& record) {
            return record.job.uid != where_.owner ||
                   (!record.steps.empty() && record.steps.front().started < where_.since);
        });
        for (const Record& record : search_.records) {
            if (!record.steps.empty()) missing_.erase(record.job.node);
        }
    }

    bool is_there(const Result<Owned>& opened) {
        if (!opened && opened.error().code != ENOENT) search_.note(opened.error());
        return opened.has_value();
    }

    const HistoryQuery& where_;
    RecordSearch& search_;
    std::set<std::string> missing_;
};

}  // namespace

Result<> search_history(const std::string& history, const HistoryQuery& where,
                        RecordSearch& search) {
    auto top = open_file(history, O_RDONLY | O_DIRECTORY);
    if (!top) return fail(top.error());
    const ActingAs owner(where.owner, squashed_root);
    if (!owner.result()) return owner.result();

    const Owned all{std::move(*top), history, where.owner};
    HistoryReader reader(where, search);
    reader.read_folder(all.open_folder(layout::user_folder(where.owner)));
    if (reader.done()) return {};
    for (const std::string& name : spare_folders(all)) reader.read_folder(all.open_folder(name));
    return {};
}

HistoryDays::HistoryDays(const std::string& history, uid_t owner) {
    auto top = open_file(history, O_RDONLY | O_DIRECTORY);
    const ActingAs acting(owner, squashed_root);
    if (!top || !acting.result()) return;

    const Owned all{std::move(*top), history, owner};
    auto names = spare_folders(all);
    names.push_back(layout::user_folder(owner));
    for (const std::string& name : names) {
        const auto folder = all.open_folder(name);
        if (!folder) continue;
        for (const std::string& entry : names_in(folder->file)) {
            if (const auto start = layout::start_of_day_in(entry)) days_.insert(*start);
        }
    }
}

bool HistoryDays::may_have(WallTime since, WallTime ended) const {
    const auto first = days_.lower_bound(std::chrono::floor<std::chrono::days>(since));
    return first != days_.end() && *first <= ended + latest_arrival;
}

}  // namespace highwater
