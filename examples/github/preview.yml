# Copy to .github/workflows/. It comments on a pull request with what `muster up` would do. See docs/pulumi.md.
name: muster preview

on:
  pull_request:

permissions:
  contents: read
  pull-requests: write

jobs:
  preview:
    # A fork's pull request gets no secrets.
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      # muster is a dependency in your package.json.
      - run: npm ci
      - name: Preview
        env:
          PULUMI_BACKEND_URL: ${{ vars.PULUMI_BACKEND_URL }}
          PULUMI_CONFIG_PASSPHRASE: ${{ secrets.PULUMI_CONFIG_PASSPHRASE }}
        run: npx --no-install muster preview cluster.yaml --stack cluster --markdown >"$RUNNER_TEMP/comment.md"
      - name: Comment
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: gh pr comment "$NUMBER" --body-file "$RUNNER_TEMP/comment.md" --edit-last --create-if-none
