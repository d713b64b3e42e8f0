// The globals that MongoDB gives to mapReduce functions.
Array.avg = (values) => (values.length ? Array.sum(values) / values.length : null);
Array.stdDev = (values) => {
  const mean = Array.avg(values);
  return Math.sqrt(Array.avg(values.map((value) => (value - mean) ** 2)));
};
Array.contains = (values, wanted) => values.some((value) => value == wanted);
Array.unique = (values) => [...new Set(values)];
Object.extend = function (target, source, deep) {
  for (const [name, value] of Object.entries(source ?? {})) {
    const isCopied = deep && (Array.isArray(value) || value?.constructor === Object);
    target[name] = isCopied ? Object.extend(new value.constructor(), value, true) : value;
  }
  return target;
};

var printjson = print;
var tojson = (value) => JSON.stringify(value);
var isNumber = (value) => typeof value === "number";
var isString = (value) => typeof value === "string";
var isObject = (value) => typeof value === "object";

// The types that JSON lacks travel as Extended JSON. Their constructors are plain functions, since they are
// called both with and without `new`.
var _codec = (function () {
  const { parse, stringify } = JSON;
  const make = (kind, members) => Object.assign(Object.create(kind.prototype), members);
  const refuse = (message) => {
    throw new TypeError(message);
  };

  function NumberInt(value = 0) {
    return new.target ? new Number(Math.trunc(value)) : Math.trunc(value);
  }

  // One that a double holds safely is a plain number. Equal others are one object, so that `===` works.
  let longs = new Map(), scopeLongs;
  function NumberLong(value = 0) {
    if (value instanceof NumberLong) return value;
    const exact = BigInt(typeof value === "string" || typeof value === "bigint" ? value : Math.trunc(value));
    const floatApprox = Number(exact), exactValueString = String(exact);
    if (Number.isSafeInteger(floatApprox)) return new.target ? new Number(floatApprox) : floatApprox;
    const known = scopeLongs?.get(exactValueString) ?? longs.get(exactValueString);
    const long = known ?? make(NumberLong, { floatApprox, exactValueString });
    longs.set(exactValueString, long);
    return long;
  }
  Object.assign(NumberLong.prototype, {
    toNumber() { return this.floatApprox; },
    valueOf() { return this.floatApprox; },
    toString() { return this.exactValueString; },
    toJSON() { return { $numberLong: this.exactValueString }; },
    [Symbol.toPrimitive](hint) {
      if (hint === "string") return this.exactValueString;
      // This is `+` or `==`. Joined to text, rounded ids would become one key.
      if (hint === "default" && BigInt(this.floatApprox) !== BigInt(this.exactValueString)) {
        refuse(`+ or == would round the NumberLong ${this}; use Array.sum, String(n) or n.toNumber()`);
      }
      return this.floatApprox;
    },
  });
  BigInt.prototype.toJSON = function () {
    const long = NumberLong(this.valueOf());
    return long instanceof NumberLong ? long.toJSON() : long;
  };

  const isInteger = (value) => value instanceof NumberLong || Number.isSafeInteger(value);
  Array.sum = function (values) {
    if (!values.length) return null;
    if ((longs.size || scopeLongs?.size) && values.some((value) => value instanceof NumberLong)) {
      if (values.every(isInteger)) {
        return NumberLong(values.reduce((total, value) => total + BigInt(String(value)), 0n));
      }
      values = values.map((value) => (value instanceof NumberLong ? value.floatApprox : value));
    }
    return values.reduce((total, value) => total + value);
  };

  function ObjectId(digits) {
    const str = (digits instanceof ObjectId ? digits.str : String(digits)).toLowerCase();
    if (!/^[0-9a-f]{24}$/.test(str)) refuse("an ObjectId takes 24 hexadecimal digits");
    return make(ObjectId, { str });
  }
  Object.assign(ObjectId.prototype, {
    isObjectId: true,
    equals(other) { return this.str === other?.str; },
    getTimestamp() { return new Date(1000 * parseInt(this.str.slice(0, 8), 16)); },
    toHexString() { return this.str; },
    valueOf() { return this.str; },
    toString() { return `ObjectId("${this.str}")`; },
    toJSON() { return { $oid: this.str }; },
  });

  const DAY = /(\d{4}|[+-]\d{6})-?(\d\d)-?(\d\d)/, TIME = /(\d\d)(?::?(\d\d)(?::?(\d\d)(?:\.(\d+))?)?)?/;
  const ISO = new RegExp(String.raw`^${DAY.source}(?:[T ]${TIME.source})?(?:Z|([+-]\d\d):?(\d\d)?)?$`);
  function ISODate(text) {
    if (typeof text !== "string") return text === undefined ? new Date() : new Date(text);
    const [, year, month, day, ...rest] = ISO.exec(text) ?? [];
    const [h = "00", m = "00", s = "00", part = "", zone = "+00", zoneMinutes = "00"] = rest;
    const time = `${h}:${m}:${s}.${part.padEnd(3, "0").slice(0, 3)}`;
    const date = new Date(`${year}-${month}-${day}T${time}${zone}:${zoneMinutes}`);
    return isNaN(date) ? refuse(`${text} is not an ISO date`) : date;
  }

  // These can be emitted, returned and shown, and JavaScript cannot compute with them.
  function opaque(name, show, wrap, members) {
    const kind = function (...given) {
      return make(kind, members(...given));
    };
    Object.assign(kind.prototype, {
      toString() { return `${name}(${show(this)})`; },
      toJSON() { return wrap(this); },
      valueOf() { refuse(`JavaScript cannot compute with ${this.toString()}, or compare it`); },
    });
    return kind;
  }
  const NumberDecimal = opaque(
    "NumberDecimal",
    (value) => `"${value.digits}"`,
    (value) => ({ $numberDecimal: value.digits }),
    (digits = 0) => ({ digits: digits.digits ?? String(digits) }),
  );
  NumberDecimal.prototype.toNumber = function () { return Number(this.digits); };
  const Timestamp = opaque(
    "Timestamp",
    ({ t, i }) => `${t}, ${i}`,
    ({ t, i }) => ({ $timestamp: { t, i } }),
    (t = 0, i = 0) => ({ t, i }),
  );
  const BinData = opaque(
    "BinData",
    ({ type, text }) => `${type},"${text}"`,
    ({ type, text }) => ({ $binary: { base64: text, subType: type.toString(16).padStart(2, "0") } }),
    (type, text) => ({ type, text }),
  );
  BinData.prototype.base64 = function () { return this.text; };
  BinData.prototype.subtype = function () { return this.type; };

  // Any other wrapper passes through as it is, and looking into it is refused.
  const sealed = (wrapper) =>
    new Proxy({}, {
      get(_, name) {
        if (name === "toJSON") return () => wrapper;
        refuse(`${stringify(wrapper).slice(0, 200)} is not valid Extended JSON, or has no type here`);
      },
    });
  const SEALED = ["$uuid", "$regularExpression", "$minKey", "$maxKey", "$code", "$dbPointer"];

  // A function that is written for the stored form must not get `undefined`.
  const kinds = { $oid: ObjectId, $numberDecimal: NumberDecimal, $timestamp: Timestamp, $binary: BinData };
  for (const [name, kind] of Object.entries(kinds)) {
    Object.defineProperty(kind.prototype, name, { get() { return this.toJSON()[name]; } });
  }

  const given = (text) => (typeof text === "string" && text ? text : refuse("no text"));
  const READERS = new Map(Object.entries({
    $oid: ObjectId,
    $date(time) {
      const date = typeof time === "number" ? new Date(time) : ISODate(given(time));
      return isNaN(date) ? refuse("out of range") : date;
    },
    $numberLong: (text) => NumberLong(given(text)),
    $numberInt: (text) => NumberLong(given(text)),
    $numberDouble: (text) => (isNaN(given(text)) && text !== "NaN" ? refuse("no number") : Number(text)),
    $numberDecimal: (text) => NumberDecimal(given(text)),
    $timestamp: ({ t, i }) => ([t, i].every(Number.isInteger) ? Timestamp(t, i) : refuse("no time")),
    $binary: (data, { $type }) =>
      BinData(parseInt(given($type ?? data.subType), 16), $type ? data : data.base64.concat()),
    $symbol: (text) => text.concat(),
    $undefined: () => null,
    ...Object.fromEntries(SEALED.map((name) => [name, refuse])),
  }));

  function revive(_, value) {
    if (typeof value !== "object" || value === null || Array.isArray(value)) return value;
    const names = Object.keys(value);
    for (const name of names) {
      if (!READERS.has(name)) continue;
      try {
        if (names.length > (name === "$binary" && "$type" in value ? 2 : 1)) return sealed(value);
        return READERS.get(name)(value[name], value);
      } catch (error) {
        if (error instanceof InternalError) throw error;
        return sealed(value);
      }
    }
    return value;
  }

  RegExp.prototype.toJSON = function () {
    return { $regularExpression: { pattern: this.source, options: this.flags.replace(/[^imsu]/g, "") } };
  };
  // JSON.stringify must go on giving a date as text, so only this codec's second pass wraps it.
  const toJSON = Date.prototype.toJSON;
  let sawDate = false;
  Date.prototype.toJSON = function () {
    sawDate = true;
    return toJSON.call(this);
  };

  // As null, a partial result of NaN would silently count as 0.
  function extend(name, value) {
    if (typeof value === "string" && this[name] instanceof Date) {
      return { $date: /^(?!0000)\d/.test(value) ? value : { $numberLong: String(this[name].getTime()) } };
    }
    return typeof value === "number" && !isFinite(value) ? { $numberDouble: String(value) } : value;
  }

  Object.assign(globalThis, { NumberInt, NumberLong, NumberDecimal, ObjectId, ISODate, Timestamp, BinData });
  return {
    text(value) {
      const plain = stringify(value) ?? "null";
      if (typeof value !== "object" ? plain !== "null" : !sawDate && !plain.includes("null")) return plain;
      const extended = stringify(value, extend) ?? "null";
      sawDate = false;
      return extended;
    },
    read(json) {
      if (scopeLongs) longs = new Map();
      const value = json.includes('"$') ? parse(json, revive) : parse(json);
      scopeLongs ??= new Map(longs); // The scope is read first.
      return value;
    },
    // With the functions that it was thrown in, up to the driver's.
    describe(error) {
      const frames = String(error.stack).matchAll(/^\s*at (.+?) \((?!native)/gm);
      const names = Array.from(frames, (found) => found[1]);
      const stack = names.slice(0, names.lastIndexOf("run")).filter((name) => !/^(run|refuse)$/.test(name));
      return [error, ...stack.map((name) => `    at ${name}`)].join("\n");
    },
  };
})();
