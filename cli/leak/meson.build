# Only Boost's headers are used.
cpp.has_header('boost/math/distributions/students_t.hpp', required: true)

cli_sources += files(
  'cells.cpp',
  'command.cpp',
  'curve.cpp',
  'diagnosis.cpp',
  'job_count.cpp',
  'journal.cpp',
  'json.cpp',
  'probe.cpp',
  'report.cpp',
  'sample.cpp',
  'table.cpp',
  'trend.cpp',
  'watch.cpp',
)
