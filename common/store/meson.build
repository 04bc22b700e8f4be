common_sources += files(
  'boot_time.cpp',
  'layout.cpp',
  'requests.cpp',
  'state_folder.cpp',
)

client_sources += files(
  'history_folder.cpp',
  'history_reader.cpp',
  'record_lines.cpp',
  'trusted_path.cpp',
)

# Only the helper writes, so these stay out of the library that slurmstepd loads.
store_writer_sources = files(
  'archive.cpp',
  'expiry.cpp',
  'folding.cpp',
  'history_upkeep.cpp',
  'history_writer.cpp',
  'locked_state.cpp',
  'runs.cpp',
  'safe_folder.cpp',
  'spool.cpp',
  'user_file.cpp',
  'writer.cpp',
)
store_writer_dependencies = [dependency('libacl', include_type: 'system')]
