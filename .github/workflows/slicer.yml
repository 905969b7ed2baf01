name: Self-tests in desktop Slicer

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

env:
  DOWNLOAD: https://download.slicer.org/download?stability=release

jobs:
  self-tests:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"

      - name: Linux
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install -y xvfb libglu1-mesa libpulse-mainloop-glib0 libnss3 libasound2t64 libqt5gui5t64
          mkdir "$RUNNER_TEMP/slicer"
          curl --fail --location "$DOWNLOAD&os=linux" | tar -xz --strip-components=1 -C "$RUNNER_TEMP/slicer"
          xvfb-run -a python tools/run_self_tests.py "$RUNNER_TEMP/slicer/Slicer" --install-packages

      # The Windows and macOS runners have no OpenGL that Slicer's views can use.
      - name: Windows
        if: runner.os == 'Windows'
        shell: pwsh
        run: |
          curl.exe --fail --location --output "$env:RUNNER_TEMP\setup.exe" "$env:DOWNLOAD&os=win"
          Start-Process -Wait "$env:RUNNER_TEMP\setup.exe" -ArgumentList "/S", "/D=$env:RUNNER_TEMP\slicer"
          python tools/run_self_tests.py "$env:RUNNER_TEMP\slicer\Slicer.exe" --install-packages --no-main-window

      # Slicer is an x86_64 program here, for which there is no current torch, so jobs use the runner's own Python.
      - name: macOS
        if: runner.os == 'macOS'
        run: |
          softwareupdate --install-rosetta --agree-to-license
          curl --fail --location --output "$RUNNER_TEMP/slicer.dmg" "$DOWNLOAD&os=macosx"
          yes | PAGER=cat hdiutil attach -nobrowse -mountpoint "$RUNNER_TEMP/image" "$RUNNER_TEMP/slicer.dmg"
          cp -R "$RUNNER_TEMP/image/Slicer.app" "$RUNNER_TEMP"
          python -m pip install ".[train]"
          BSGI_JOB_PYTHON="$(which python)" python tools/run_self_tests.py "$RUNNER_TEMP/Slicer.app" --no-main-window
