common_sources += files(
  'footprint.cpp',
  'gpus.cpp',
  'json.cpp',
  'record.cpp',
  'trace.cpp',
  'request.cpp',
)
