common_sources += files(
  'footprint.cpp',
  'gpus.cpp',
  'json.cpp',
  'json_index.cpp',
  'record.cpp',
  'trace.cpp',
  'request.cpp',
)
