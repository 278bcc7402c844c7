jobs:
  - match: "rust*"
    setup: cargo test --no-run
    test: make test_rust
