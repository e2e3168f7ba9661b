import { loadPyodide } from "./pyodide/pyodide.mjs";

export async function download(name) {
  const response = await fetch(new URL(name, import.meta.url));
  if (!response.ok) throw new Error(`${name} could not be loaded: HTTP ${response.status}`);
  return response.arrayBuffer();
}

/** Pyodide, with asyncjobs and what it needs installed. */
export async function startPython() {
  const [pyodide, ...archives] = await Promise.all([
    loadPyodide(),
    download("dependencies.zip"),
    download("asyncjobs.whl"),
  ]);
  const extractDir = pyodide.runPython("import site; site.getsitepackages()[0]");
  for (const archive of archives) pyodide.unpackArchive(archive, "zip", { extractDir });
  return pyodide;
}
