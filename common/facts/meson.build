common_sources += files('cells.cpp', 'from_records.cpp', 'run.cpp')
