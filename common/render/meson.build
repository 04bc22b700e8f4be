common_sources += files(
  'advice_text.cpp',
  'format.cpp',
  'gpu_text.cpp',
  'headline.cpp',
  'report.cpp',
  'resources.cpp',
)
client_sources += files('prometheus.cpp', 'sizing_text.cpp', 'svg.cpp')
