common_sources += files(
  'advice.cpp',
  'forwarded.cpp',
  'room.cpp',
)
client_sources += files('series.cpp')
