common_sources += files(
  'file.cpp',
  'orphan.cpp',
  'text.cpp',
  'worker.cpp',
)
client_sources += files('program.cpp', 'spreadsheet.cpp')
