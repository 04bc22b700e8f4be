common_sources += files('advice.cpp', 'retry.cpp', 'suggestion.cpp', 'wasteful.cpp')
client_sources += files('gpu_fit.cpp', 'series.cpp', 'sizing.cpp', 'spread.cpp', 'waste.cpp')
