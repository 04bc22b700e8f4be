cli_sources += files(
  'command.cpp',
  'json.cpp',
  'report.cpp',
)
