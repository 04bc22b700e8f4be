# Any compiler checks these. Only clang can link them, which tests/fuzz/run arranges.
foreach name, more : {'parsers': spank_options, 'record': [], 'table': []}
  executable(
    'fuzz_' + name,
    name + '.cpp',
    more,
    link_args: '-fsanitize=fuzzer',
    dependencies: name == 'table' ? cli : common,
    build_by_default: false,
  )
endforeach
