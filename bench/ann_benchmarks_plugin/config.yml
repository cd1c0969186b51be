float:
  any:
    - &cpu
      name: nearcode
      module: ann_benchmarks.algorithms.nearcode
      constructor: Nearcode
      base_args: ['@metric', cpu]
      docker_tag: ann-benchmarks-nearcode
      disabled: false
      run_groups:
        exact:
          args: []
    - &cuda
      <<: *cpu
      name: nearcode-cuda
      base_args: ['@metric', cuda]
      disabled: true
bit:
  hamming: [*cpu, *cuda]
