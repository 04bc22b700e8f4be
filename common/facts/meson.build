common_sources += files('cells.cpp', 'from_records.cpp', 'gpus.cpp', 'run.cpp')
