# Only Boost's headers are used.
cpp.has_header('boost/math/distributions/students_t.hpp', required: true)

cli_sources += files(
  'chart.cpp',
  'command.cpp',
  'diagnosis.cpp',
  'job_count.cpp',
  'json.cpp',
  'process.cpp',
  'report.cpp',
  'sample_file.cpp',
  'table.cpp',
  'trend.cpp',
  'watch.cpp',
)
