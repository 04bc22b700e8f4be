client_sources += files(
  'accounting.cpp',
  'config.cpp',
  'job_id.cpp',
  'ranges.cpp',
  'sacct_record.cpp',
  'sacct_rows.cpp',
  'site.cpp',
)
