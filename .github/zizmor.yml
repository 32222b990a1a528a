rules:
  self-repository:
    disable: true # actionlint and act do not know `$/`.
