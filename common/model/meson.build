common_sources += files(
  'estimator.cpp',
  'gap.cpp',
  'pace.cpp',
  'timeline.cpp',
)
