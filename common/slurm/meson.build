client_sources += files(
  'accounting.cpp',
  'config.cpp',
  'job_id.cpp',
  'site.cpp',
)
