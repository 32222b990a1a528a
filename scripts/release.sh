#!/usr/bin/env bash
# Moves the tag of a major version, such as v1, on origin to the release tag that is the one argument.
set -euo pipefail
tag=$1
version=$(git show "refs/tags/$tag:pyproject.toml" | sed -n 's/^version = "\(.*\)"/\1/p')
if [[ ! $tag =~ ^v[0-9]+\.[0-9]+\.[0-9]+$ || $tag != "v$version" ]]; then
  echo "The tag is $tag, and pyproject.toml says $version. Tag a release as vMAJOR.MINOR.PATCH of that version." >&2
  exit 1
fi
major=${tag%%.*}
newest=$(git tag --list "$major.*" --sort=version:refname | grep -E '^v[0-9]+\.[0-9]+\.[0-9]+$' | tail -n 1)
if [[ $tag != "$newest" ]]; then
  echo "$newest is newer than $tag, so $major stays where it is."
  exit 0
fi
git push --force origin "$(git rev-parse "refs/tags/$tag^{commit}"):refs/tags/$major"
