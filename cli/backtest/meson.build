cli_sources += files(
  'command.cpp',
  'job_lines.cpp',
  'replay.cpp',
)
