common_sources += files(
  'advice.cpp',
)
