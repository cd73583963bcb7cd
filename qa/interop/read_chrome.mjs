// read_chrome.mjs NPM_DIR FILE: prints what the DevTools trace engine finds in an export, as lines
// of "HOST NAME TIME_NS DURATION_NS", and then "flow NAME NAME" for each arrow.
import fs from 'node:fs';

const [packages, file] = process.argv.slice(2);
const root = `${packages}/node_modules/@paulirish/trace_engine`;
await import(`${root}/analyze-trace.mjs`); // supplies what the engine expects of a browser
const Trace = await import(`${root}/models/trace/trace.js`);

const json = JSON.parse(fs.readFileSync(file, 'utf8'));
const model = Trace.TraceModel.Model.createWithAllHandlers();
await model.parse(json.traceEvents);
const data = model.parsedTrace().data;
const origin = BigInt(json.otherData.origin_ns);
const nanoseconds = microseconds => BigInt(Math.round(microseconds * 1000));

// Only what has found its place in a thread's tree is drawn.
function print(host, node) {
  const {name, ts, dur, ph} = node.entry;
  if (ph === 'X' || ph === 'I')
    console.log(host, name, `${origin + nanoseconds(ts)}`, `${nanoseconds(dur ?? 0)}`);
  node.children.forEach(child => print(host, child));
}

for (const [pid, process] of data.Renderer.processes)
  for (const thread of process.threads.values())
    thread.tree?.roots.forEach(root => print(data.Meta.processNames.get(pid).args.name, root));
for (const flow of data.Flows.flows)
  console.log('flow', ...flow.map(event => event.name));
