common_sources += files(
  'advice.cpp',
  'forwarded.cpp',
  'retry.cpp',
  'room.cpp',
  'wasteful.cpp',
)
client_sources += files('series.cpp', 'sizing.cpp', 'waste.cpp')
