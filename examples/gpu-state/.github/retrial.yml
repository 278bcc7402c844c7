budget: 15m
jobs:
  - match: "pytorch*"
    test: python3 -m pytest
  - match: "cuda-overlap*"
    setup: cmake -B build && cmake --build build
    test: ctest --test-dir build -L overlap -j2 --output-on-failure
  - match: "cuda-leak*"
    setup: cmake -B build && cmake --build build
    test: ctest --test-dir build -L leak --output-on-failure
