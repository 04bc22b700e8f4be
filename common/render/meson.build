common_sources += files(
  'format.cpp',
  'report.cpp',
)
client_sources += files('prometheus.cpp')
