#!/usr/bin/env bash
# Finds a Python for Alibi itself, and the bash that runs the user's commands, then installs Alibi.
bash=bash
if [[ "$OSTYPE" == msys* || "$OSTYPE" == cygwin* ]]; then
  bash=$(cygpath --windows "$BASH") # To Windows itself, plain `bash` means WSL.
fi
echo "bash=$bash" >>"$GITHUB_OUTPUT"
for python in "$ALIBI_ACTION_PYTHON" python3 python python3.14 python3.13 python3.12 python3.11; do
  if "$python" -I -c 'import ensurepip, tomllib' 2>/dev/null; then
    exec "$python" -I "${BASH_SOURCE[0]%.sh}.py"
  fi
done
echo "::error title=Alibi::No Python 3.11 or later was found. Install one, with venv, on this runner."
exit 2
