common_sources += files(
  'advice.cpp',
  'forwarded.cpp',
  'room.cpp',
  'wasteful.cpp',
)
client_sources += files('series.cpp', 'waste.cpp')
