budget: 10m
jobs:
  - match: "*"
    setup: make
    test: lit -v --timeout 3 test
