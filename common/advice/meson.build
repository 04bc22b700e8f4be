common_sources += files('advice.cpp', 'retry.cpp', 'suggestion.cpp', 'wasteful.cpp')
client_sources += files('series.cpp', 'sizing.cpp', 'spread.cpp', 'waste.cpp')
