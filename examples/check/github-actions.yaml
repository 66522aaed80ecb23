# Copy this to .github/workflows/ in the repository that holds your manifests.
name: Zone survival
on:
  pull_request:
    paths: [manifests/**, clusters/**]
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install Ballast
        run: pip install "git+$BALLAST_REPOSITORY"
        env:
          # A repository variable: the Git URL of Ballast, with @ and a tag at its end.
          BALLAST_REPOSITORY: ${{ vars.BALLAST_REPOSITORY }}
      - name: Check the change
        run: ballast check manifests/ --snapshot clusters/production.json.gz -o github
      - name: Write the summary
        if: ${{ !cancelled() }}
        run: >-
          ballast check manifests/ --snapshot clusters/production.json.gz -o markdown
          >> "$GITHUB_STEP_SUMMARY" || true
