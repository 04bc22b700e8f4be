cli_sources += files(
  'calendar.cpp',
  'command.cpp',
  'export.cpp',
  'page.cpp',
  'report.cpp',
  'tally.cpp',
)
