// --mem-warn: speaks once, when the need has passed a share of the limit.
#pragma once

#include "common/sampler/memory_source.hpp"

namespace highwater {

class LimitWarning {
public:
    explicit LimitWarning(const StepSetup& setup);

    void check(const MemorySource& memory);

private:
    std::optional<Warning> warning_;  // until it has been given
    bool whole_job_ = false;
    std::optional<Bytes> requested_;
};

}  // namespace highwater
