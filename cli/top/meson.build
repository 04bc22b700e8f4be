cli_sources += files(
  'command.cpp',
  'job_table.cpp',
  'screen.cpp',
  'trend.cpp',
)
