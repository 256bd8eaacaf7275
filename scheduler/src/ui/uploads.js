// A form's field for files from this computer. They are sent as soon as they are chosen, and are then part of the draft.

import { upload } from "./api.js";
import { h, update } from "./dom.js";

/** A kind finds a file that has come with its job under this folder, by the path that its spec names. */
const SHIPPED_FOLDER = ".anagrammer-shipped";

/** A command's members each get the files. A kind gets one, as its input. @param {any} kind @param {import("./draft.js").Draft} draft */
export function uploadField(kind, draft) {
  const takesFile = !kind || kind.schema.properties.input?.format === "location";
  const input = h("input", { type: "file", name: "uploads", multiple: !kind });
  const help = kind ? "A file from this computer, as the input." : "Each member finds these in its folder.";
  const status = h("small", { role: "status" });
  const showUploads = () => {
    const names = draft.uploads.map(({ path }) => path.split("/").pop());
    update(status, names.length > 0 ? `The server has ${names.join(", ")}.` : help);
  };
  let sending = Promise.resolve();

  const sendAll = async () => {
    const uploads = [];
    for (const file of input.files ?? []) {
      const path = kind ? `/uploads/${file.name}` : file.name;
      update(status, `Sending ${file.name}…`);
      if (kind) Object.assign(input.form?.querySelector("[name=input]") ?? {}, { value: path });
      uploads.push({ path, blob: await upload(file) });
    }
    draft.change({ uploads });
    showUploads();
  };
  input.addEventListener("input", () => {
    sending = sending.catch(() => {}).then(sendAll);
    sending.catch((error) => update(status, `That failed. ${error.message}`));
  });
  showUploads();

  /** @param {any} job */
  const addTo = async (job) => {
    await sending.catch(sendAll);
    sending = Promise.resolve();
    const uploads = draft.uploads.filter(({ path }) => !kind || job.spec.input === path);
    if (uploads.length === 0) return job;
    if (kind) return { ...job, files: uploads.map(({ path, blob }) => ({ path: SHIPPED_FOLDER + path, blob })) };
    if (job.cwd) throw new Error(`uploads go into a fresh folder; to use them, empty cwd under "More options"`);
    const names = uploads.map(({ path }) => path);
    const kept = (job.files ?? []).filter((/** @type {any} */ { path }) => !names.includes(path));
    // With `in`, each member gets only what that names.
    const include = job.in?.length > 0 ? job.include : [...new Set([...(job.include ?? []), ...names])];
    return { ...job, files: [...kept, ...uploads], include };
  };
  return { element: takesFile && h("label", "field", h("span", "", "upload"), input, status), addTo };
}
