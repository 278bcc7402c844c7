budget: 10m
jobs:
  - match: "*"
    setup: make
    test: build/transport_test
    diagnostics:
      - grep -H . "${RETRIAL_SYSFS:-/sys}"/class/infiniband/*/ports/*/rate
