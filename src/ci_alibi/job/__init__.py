"""One job from start to finish: the first run or its report, the pipeline, and the result."""
