cli_sources += files(
  'command.cpp',
  'export.cpp',
  'page.cpp',
  'report.cpp',
  'table.cpp',
  'tally.cpp',
)
