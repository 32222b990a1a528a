// Jest's --filter: keeps the files that Alibi asked for. Jest 30 reads paths, and earlier versions read objects.
const wanted = new Set(require(process.env.ALIBI_FILES));

module.exports = (paths) => ({ filtered: paths.filter((path) => wanted.has(path)).flatMap((test) => [test, { test }]) });
