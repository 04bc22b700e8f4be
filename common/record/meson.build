common_sources += files(
  'json.cpp',
  'record.cpp',
)
