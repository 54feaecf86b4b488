name: conform
on:
  schedule:
    - cron: "17 3 * * 0"
  workflow_dispatch:
permissions:
  contents: read
jobs:
  shard:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        shard: [0, 1, 2, 3, 4, 5, 6, 7]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - run: go build -o "$RUNNER_TEMP/doorbell" ./cmd/doorbell
      - name: Run this shard
        env:
          SHARD: ${{ matrix.shard }}
          SHARDS: ${{ strategy.job-total }}
        # Each run has a seed of its own, which a second attempt at a shard keeps.
        run: >
          "$RUNNER_TEMP/doorbell" conform --device nvsim:h100 --seed "$GITHUB_RUN_NUMBER" --for 30m
          --shard "$SHARD/$SHARDS" --report "shard$SHARD.json"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: shard${{ matrix.shard }}
          overwrite: true
          path: |
            shard*.json
            conform-failures
  merge:
    needs: shard
    # A job that is skipped counts as passed, so this one runs after failed shards too.
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - uses: actions/download-artifact@v4
        with:
          pattern: shard*
          merge-multiple: true
      - run: go run ./cmd/doorbell conform merge --report conform.json --junit conform.xml shard*.json
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: conform
          overwrite: true
          path: conform.*
