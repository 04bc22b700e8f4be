common_sources += files(
  'file.cpp',
  'oom_shield.cpp',
  'orphan.cpp',
  'text.cpp',
  'worker.cpp',
)
program_source = files('program.cpp')
client_sources += program_source + files('encoding.cpp', 'identity.cpp', 'spreadsheet.cpp')
