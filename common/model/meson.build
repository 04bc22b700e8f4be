common_sources += files(
  'estimator.cpp',
  'gap.cpp',
  'high_water_marks.cpp',
  'pace.cpp',
  'peak_process.cpp',
  'process_model.cpp',
  'scan_schedule.cpp',
  'step_model.cpp',
)
