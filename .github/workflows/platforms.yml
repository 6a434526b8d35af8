# The tests, the command and the wheel on each system. `.ci/run` has the checks that need only Linux.
name: platforms

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    defaults:
      run:
        shell: bash
    steps:
      # Snapshots and fixtures are compared byte for byte.
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: rustup toolchain install stable --profile minimal && rustup default stable
      - run: cargo test --locked --workspace
      - run: cargo run --manifest-path examples/embedded/Cargo.toml
      - run: cargo build --locked --release -p graphc-cli
      - run: pip install "maturin>=1.9,<2"
      - run: maturin build --locked --release --manifest-path crates/graphc-py/Cargo.toml --out wheels
      - run: pip install wheels/*.whl && python -c "import graphc"
      - uses: actions/upload-artifact@v4
        with:
          name: graphc-${{ matrix.os }}
          path: |
            target/release/graphc
            target/release/graphc.exe
            wheels/*.whl
