// Riak's named functions. They behave as Riak's do, even where that is surprising.
var ejsLog = (file, message) => print(message);

var Riak = {
  filterNotFound: (values) => values.filter((value) => value?.not_found === undefined),
  mapValues: (object) => [object.not_found ? object : object.values[0].data],
  mapValuesJson: (object) => [object.not_found ? object : JSON.parse(object.values[0].data)],
  mapByFields: (object, keydata, fields) =>
    Riak.filterNotFound(Riak.mapValuesJson(object)).filter((found) =>
      Object.entries(fields ?? {}).every(([name, wanted]) => found[name] == wanted),
    ),
  reduceSum(values) {
    const found = Riak.filterNotFound(values);
    return [found.length ? found.reduce((total, value) => total + value) : 0];
  },
  // Unlike Riak's, these leave out missing keys, which compare with nothing and would displace the answer.
  reduceMin(values) {
    const found = Riak.filterNotFound(values);
    return found.length ? [found.reduce((a, b) => (a < b ? a : b))] : [];
  },
  reduceMax(values) {
    const found = Riak.filterNotFound(values);
    return found.length ? [found.reduce((a, b) => (a > b ? a : b))] : [];
  },
  reduceSort: (values, compare) => values.sort(typeof compare === "string" ? eval(`(${compare})`) : undefined),
  reduceNumericSort: (values) => values.sort((a, b) => a - b),
  reduceLimit(values, count) {
    if (!(count >= 1)) throw new TypeError("Riak.reduceLimit needs an `arg` of 1 or more");
    return values.slice(0, count - 1);
  },
  reduceSlice(values, range) {
    if (!Array.isArray(range)) throw new TypeError("Riak.reduceSlice needs an `arg` of [start, end]");
    return range[1] > values.length ? values : values.slice(range[0], range[1]);
  },
};
