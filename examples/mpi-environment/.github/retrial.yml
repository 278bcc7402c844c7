budget: 10m
jobs:
  - match: "*"
    setup: cmake -B build && cmake --build build
    test: ctest --test-dir build --output-on-failure
    env: {SOLVER_ASSUME_GPU_AWARE_MPI: "1"}
