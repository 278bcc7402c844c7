budget: 5m
jobs:
  - match: "gpu-tests*"
    test: go test ./...
