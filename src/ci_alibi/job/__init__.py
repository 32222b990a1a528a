"""One job from start to finish: the first run or its report, the inquiry, and the result."""
