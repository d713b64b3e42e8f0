// Riak's named functions. They behave as Riak's do, even where that is surprising.
var ejsLog = (file, message) => print(message);

// The calls of a map function, from the columns of `objects.MapCalls`. No two share an object.
const _calls = ((parse) => ([bucket, arg, keys, texts, metadata, keydata]) => {
  const first = parse(arg), isFixed = first === null || typeof first !== "object";
  const isPlain = !metadata.length, hasKeydata = keydata.length > 0;
  const call = (map, at) => {
    const about = isPlain ? { "content-type": "application/json", Links: [] } : parse(metadata[at]);
    const object = { bucket, key: keys[at], values: [{ metadata: about, data: texts[at] }] };
    const given = hasKeydata && keydata[at] ? parse(keydata[at]) : "undefined";
    return map(object, given, isFixed ? first : parse(arg));
  };
  return { length: keys.length, call };
})(JSON.parse);

var Riak = {
  filterNotFound: (values) => values.filter((value) => value?.not_found === undefined),
  mapValues: (object) => [object.not_found ? object : object.values[0].data],
  mapValuesJson: (object) => [object.not_found ? object : JSON.parse(object.values[0].data)],
  mapByFields: (object, keydata, fields) =>
    Riak.filterNotFound(Riak.mapValuesJson(object)).filter((found) =>
      Object.entries(fields ?? {}).every(([name, wanted]) => found[name] == wanted),
    ),
  reduceSum(values) {
    let total = 0, isFirst = true; // The first value is taken as it is, so texts are joined.
    for (let n = 0; n < values.length; n++) {
      const value = values[n];
      if (typeof value !== "number" && value?.not_found !== undefined) continue;
      total = isFirst ? value : total + value;
      isFirst = false;
    }
    return [total];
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
