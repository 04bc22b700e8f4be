common_sources += files(
  'footprint.cpp',
  'json.cpp',
  'record.cpp',
  'trace.cpp',
  'request.cpp',
)
