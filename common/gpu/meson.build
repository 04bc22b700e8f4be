# Nothing here is loaded into slurmstepd. NVML is apart, since a static program cannot load it.
gpu_sources = files('card_model.cpp', 'card_reader.cpp', 'kfd.cpp', 'owners.cpp', 'watch.cpp')
nvml_source = files('nvml.cpp')
