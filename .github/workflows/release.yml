# A tag such as v0.1.0 builds each platform's binary once, packs it for the installer, npm and PyPI, tries each package,
# and drafts a release with the files. It publishes nothing. Started by hand, it stops before the draft.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  package:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: pip install wheel==0.48.0 uv
      - name: Install micromamba, which fetches the compiler for glibc 2.17
        if: runner.os == 'Linux'
        uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Allow user namespaces, and install what the runs behind the link order need
        if: runner.os == 'Linux'
        run: |
          sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
          sudo apt-get update -qq
          sudo apt-get install -qq -y tmux
      - run: scripts/package --repository "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
      - name: The tag names the binary's version
        if: github.ref_type == 'tag'
        run: test "$(target/release/consort --version)" = "consort ${GITHUB_REF_NAME#v}"
      - run: scripts/try-packages
      - name: Start the binary on glibc 2.17
        if: runner.os == 'Linux'
        run: docker run --rm --network none --volume "$PWD/target/release/consort:/consort:ro" centos:7 /consort --version
      - uses: actions/upload-artifact@v5
        with:
          name: ${{ matrix.runner }}
          path: target/dist

  sdk:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: npm ci --ignore-scripts && npm pack
        working-directory: sdk/node
      - uses: actions/upload-artifact@v5
        with:
          name: sdk
          path: sdk/node/*.tgz

  release:
    needs: [package, sdk]
    # One platform's failure leaves the others' files in the draft.
    if: ${{ !cancelled() && github.event_name == 'push' }}
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          path: artifacts
      - name: Gather the files, of which every platform made the same installer and npm launcher
        run: mkdir dist && find artifacts -type f -exec cp {} dist ';'
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --notes "See CHANGELOG.md." dist/*
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
