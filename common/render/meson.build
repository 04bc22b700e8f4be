common_sources += files(
  'advice_text.cpp',
  'format.cpp',
  'headline.cpp',
  'report.cpp',
)
client_sources += files('prometheus.cpp', 'sizing_text.cpp', 'svg.cpp')
