// Runs one function over a batch. The value of this file is the only entry point.
(function () {
  const SLICE_MS = 100; // Then it returns, so that the time limit is in effect for a single call.
  const KNOWN_GLOBALS_MAX = 32; // With more, looking at all globals is the faster way.
  const { parse, stringify } = JSON;
  const now = Date.now, isArray = Array.isArray;
  let text = (value) => stringify(value) ?? "null", read = parse;
  let describe = (error) => String(error);
  let user, scopeNames, batchText, items, lines, at = 0, logged = [];
  const leftBehind = []; // The globals that calls are known to make.
  globalThis._lasting = new Set(); // The globals that outlive a call.

  globalThis.emit = (key, value) => {
    if (!lines) throw new Error("emit can be called only from inside a map function");
    lines.push(at, text(key), text(value));
  };
  globalThis.print = (...parts) => {
    if (logged.length < 100) logged.push(parts.map((p) => (typeof p === "string" ? p : text(p))).join(" "));
  };

  // The source is an expression, or statements that end in a function.
  function compile(source) {
    const body = source.replace(/;\s*(\/\/.*\s*)?$/, "");
    let first;
    for (const start of [0, ...Array.from(body.matchAll(/\bfunction\b/g), (found) => found.index)]) {
      try {
        return new Function(`${body.slice(0, start)}\n;return (${body.slice(start)}\n)`);
      } catch (error) {
        first ??= error;
      }
    }
    throw first;
  }

  function functionIn(source, mayBeBody) {
    try {
      const found = compile(source)();
      if (typeof found !== "function") throw new TypeError("it is not a function");
      return found;
    } catch (error) {
      if (!mayBeBody || !source.trim() || error instanceof InternalError) throw error;
      try {
        return new Function(source);
      } catch {
        throw error;
      }
    }
  }

  // An assignment without `var` makes a global, which a later call must not find. Gives their names.
  function forgetGlobals() {
    const names = Object.keys(globalThis);
    if (names.length === _lasting.size) return [];
    return names.filter((name) => !_lasting.has(name) && delete globalThis[name]);
  }

  // What a function returned, as the list that its JSON would be.
  function asList(result) {
    const json = text(result);
    if (json[0] !== "[") throw `the function must return a list, not ${json.slice(0, 100)}`;
    return read(json);
  }

  // To concatenate, the dialect's `_calls` reads the batch. It gives `length`, and `call(function, index)`.
  const batchFor = (command) => (command === "concatenate" ? _calls(parse(batchText)) : read(batchText));

  function run(command) {
    const emits = command === "emit", concatenates = command === "concatenate";
    const errors = [], until = now() + SLICE_MS, batch = items, output = [], f = user, first = at;
    lines = emits ? output : undefined;
    while (at < batch.length) {
      const before = output.length;
      try {
        if (emits) f.call(batch[at], batch[at]);
        else if (!concatenates) output.push(text(f(...batch[at])));
        else {
          let list = batch.call(f, at);
          if (!isArray(list) || list.toJSON) list = asList(list);
          for (let n = 0; n < list.length; n++) {
            const value = list[n]; // Joining writes a finite number as JSON does, and faster.
            output.push(typeof value === "number" && value - value === 0 ? value : text(value));
          }
        }
      } catch (error) {
        if (error === null || error instanceof InternalError) throw error;
        output.length = before;
        if (error instanceof Error) errors.push([at, describe(error)]);
        else errors.push([at, typeof error === "string" ? error : text(error)]);
      }
      if (leftBehind.length > KNOWN_GLOBALS_MAX) forgetGlobals();
      else for (let n = leftBehind.length; n--; ) delete globalThis[leftBehind[n]];
      at++;
      if (now() > until) break;
    }
    // Looking for new ones after each call would be slow, so when there is one, these calls are made again.
    const found = forgetGlobals();
    if (found.length) {
      leftBehind.push(...found.slice(0, KNOWN_GLOBALS_MAX + 1));
      [items, at, logged] = [batchFor(command), first, []];
      return run(command);
    }
    output.push(stringify([at, errors, logged]));
    logged = [];
    lines = undefined;
    if (at === batch.length) items = batchText = undefined;
    return output.join("\n");
  }

  return function (command, json, scope, mayBeBody) {
    if (command === "position") return at;
    if (command === "scope") return stringify(scopeNames.map((name) => [name, text(globalThis[name])]));
    if (command === "load") {
      if (globalThis._codec) ({ text, read, describe } = _codec); // A dialect may have more types than JSON.
      const variables = read(scope);
      scopeNames = Object.keys(variables);
      Object.assign(globalThis, variables);
      user = functionIn(parse(json), mayBeBody);
      // Their bodies would not run to the end, and rows would be missing without a word.
      if (/^(Async|Generator)/.test(user[Symbol.toStringTag])) {
        throw new TypeError("async functions and generators are not supported");
      }
      for (const name of Object.keys(globalThis)) _lasting.add(name);
      return "";
    }
    if (json) {
      at = 0;
      batchText = json;
      items = batchFor(command);
    }
    return run(command);
  };
})();
