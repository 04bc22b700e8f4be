# A project of its own: the harness installs it in the guests, and no package ships it.
project('highwater-workloads', 'cpp', default_options: ['cpp_std=c++20', 'warning_level=3'])

executable('burn', 'burn.cpp', dependencies: dependency('threads'), install: true)

dl = dependency('dl')
executable('adopt', 'adopt.cpp', dependencies: dl, install: true)
foreach name : ['leaky_spank', 'stand_in_hardware', 'stand_in_lost_cpu',
                'stand_in_nvml', 'stand_in_old_kernel', 'time_polls']
  shared_module(name, name + '.cpp', name_prefix: '', dependencies: dl, install: true)
endforeach
