common_sources += files(
  'job_record.cpp',
  'json.cpp',
  'record.cpp',
  'trace.cpp',
  'request.cpp',
)
