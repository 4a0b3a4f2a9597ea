# Copy to .github/workflows/crash-safety.yml, and put your program in --setup and --run.
# It expects churn's source in third_party/churn, as a submodule or a copy.
name: crash safety
on: [push, pull_request]

jobs:
  sweep:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: true
      - uses: actions/setup-go@v5
        with:
          go-version-file: third_party/churn/go.mod
      - name: Install churn and the filesystems' tools
        run: |
          sudo apt-get update
          sudo apt-get install --yes e2fsprogs xfsprogs btrfs-progs
          go build -C third_party/churn -o "$RUNNER_TEMP/churn" ./cmd/churn
          sudo install "$RUNNER_TEMP/churn" /usr/local/bin
      - name: Sweep
        run: |
          sudo env PATH="$PATH" churn sweep ext4,xfs,btrfs \
            --out evidence --junit evidence/junit.xml --html evidence/report.html \
            --setup 'echo old > cfg' \
            --run 'echo new > tmp && sync tmp && mv tmp cfg && sync .'
      - uses: actions/upload-artifact@v4
        if: failure()
        with:
          name: churn-evidence
          path: evidence
