// Runs the package in Pyodide, off the page's thread. The first message says where the runtime is.

let answer;

async function start({ runtime, numpy }) {
  const indexURL = new URL(runtime, location.href).href;
  const download = async (name) => {
    const response = await fetch(name);
    if (!response.ok) throw new Error(`${name}: ${response.status}`);
    return response.arrayBuffer();
  };
  const { loadPyodide } = await import(`${indexURL}pyodide.mjs`);
  // A bare name is looked up in the runtime's own list of packages.
  const packages = [numpy.endsWith(".whl") ? new URL(numpy, location.href).href : numpy];
  const [pyodide, archive] = await Promise.all([loadPyodide({ indexURL, packages }), download("package.zip")]);
  pyodide.unpackArchive(archive, "zip", { extractDir: "/lab" });
  answer = pyodide.runPython(`
import sys
sys.path.insert(0, "/lab")
from ctrl_momentum.lab.in_browser import Site
Site("/lab").answer
`);
  return { started: true };
}

addEventListener("message", async ({ data }) => {
  try {
    postMessage(data.start ? await start(data.start) : answer(data));
  } catch (error) {
    postMessage({ failure: error.message.match(/^\w+Error\b.*/gm)?.at(-1) ?? error.message });
  }
});
