# GitHub has these, and actionlint 1.7.12 does not know them yet.
paths:
  .github/workflows/*.yml:
    ignore:
      - property "workflow_(sha|repository)" is not defined
      - unexpected key "cache-mode"
