// The globals that CouchDB gives to view functions.
var log = print;
var isArray = Array.isArray;
var toJSON = (value) => JSON.stringify(value);
var sum = (values) => values.reduce((total, value) => total + value, 0);

// CommonJS modules below the design document's `views.lib`, which arrives as the global `_lib`.
var require = (function () {
  const modules = new Map();
  const within = (folder) => (name) => {
    const path = name.startsWith(".") ? [...folder] : [];
    for (const step of name.split("/")) {
      if (step === "..") path.pop();
      else if (step !== ".") path.push(step);
    }
    const id = path.join("/");
    if (!modules.has(id)) {
      const source = path.reduce((found, step) => found?.[step], { views: { lib: globalThis._lib } });
      if (typeof source !== "string") throw new Error(`there is no module ${name}`);
      const module = { id, exports: {} };
      modules.set(id, module);
      const before = Object.keys(globalThis);
      new Function("module", "exports", "require", source)(module, module.exports, within(path.slice(0, -1)));
      // A module runs once, so the globals that it makes must stay.
      for (const made of Object.keys(globalThis)) if (!before.includes(made)) _lasting.add(made);
    }
    return modules.get(id).exports;
  };
  return within([]);
})();
