common_sources += files(
  'format.cpp',
  'report.cpp',
)
