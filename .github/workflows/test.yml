name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - run: rustup update stable
      - run: .ci/run

  # A runner has neither bubblewrap nor an engine, so this tries what needs no box.
  macos:
    runs-on: macos-15
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - run: rustup update stable
      - run: cargo install --locked --debug --path crates/runpen
      - name: Record, show and undo a run
        run: |
          cd "$(mktemp -d)"
          echo old > file
          runpen --box none exec -- sh -c 'bash -c "echo new | tee file"; exit'
          runpen show --json | jq -e '.commands[0].stdout == "new\n" and .changes[0].path == "file"'
          runpen undo
          grep -x old file
