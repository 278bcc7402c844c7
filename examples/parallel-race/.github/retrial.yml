budget: 10m
jobs:
  - match: "*"
    setup: cmake -B build && cmake --build build
    test: ctest --test-dir build -j4 --output-on-failure
    env: {CONV_LOG_LEVEL: verbose}
