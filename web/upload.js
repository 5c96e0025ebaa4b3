// A button that uploads a file or a directory to ComfyUI's input directory and selects it.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { createElement } from "./dom.js";

/** `uploadKind` is "folder", or an array of accepted file suffixes. */
export function addUploadButton(node, comboWidget, uploadKind) {
  const isDirectory = uploadKind === "folder";
  const title = isDirectory ? "upload a folder" : "upload a file";

  async function uploadAndSelect(files) {
    const showProgress = (index) => setLabel(`uploading ${index + 1} of ${files.length}`);
    try {
      await checkFileSizes(files);
      const name = await (isDirectory ? uploadDirectory : uploadFile)(files, showProgress);
      await selectUploadedOption(node, comboWidget, name);
    } catch (error) {
      const summary = "The upload did not finish";
      app.extensionManager.toast.add({ severity: "error", summary, detail: error.message });
    }
    setLabel(title);
  }

  function setLabel(label) {
    button.label = label;
    app.canvas.setDirty(true);
  }

  const fileInput = createElement("input", {
    type: "file",
    ...(isDirectory ? { webkitdirectory: "" } : { accept: uploadKind.join() }),
  });
  fileInput.onchange = () => {
    const isVisible = (file) => !/\/\./.test(file.webkitRelativePath);
    uploadAndSelect([...fileInput.files].filter(isVisible));
    fileInput.value = "";
  };
  const button = node.addWidget("button", title, null, () => fileInput.click(), {
    serialize: false,
  });
  button.serialize = false;
}

async function checkFileSizes(files) {
  const { max_upload_size: limit } = await (await api.fetchApi("/features")).json();
  const oversizedFile = files.find((file) => file.size > limit);
  if (!oversizedFile) return;
  throw new Error(
    `${oversizedFile.name} is over ComfyUI's limit of ${Math.round(limit / 2 ** 20)} MB. ` +
      "Copy it into the input folder and press R, or start ComfyUI with a larger " +
      "--max-upload-size.",
  );
}

async function uploadFile([file], showProgress) {
  showProgress(0);
  return postFile(file, "");
}

async function uploadDirectory(files, showProgress) {
  if (!files.length) throw new Error("That folder is empty.");
  // The host would merge two captures that are both called "photos".
  const time = new Date().toLocaleString("sv").replaceAll(":", "");
  const directory = `${files[0].webkitRelativePath.split("/")[0]} ${time}`;
  for (const [index, file] of files.entries()) {
    showProgress(index);
    await postFile(file, [directory, ...file.webkitRelativePath.split("/").slice(1, -1)].join("/"));
  }
  return directory;
}

/** Returns the stored name. The endpoint accepts any file type and numbers duplicate names. */
async function postFile(file, subfolder) {
  const body = new FormData();
  body.append("image", file, file.name);
  body.append("subfolder", subfolder);
  const response = await api.fetchApi("/upload/image", { method: "POST", body });
  if (!response.ok) throw new Error(`ComfyUI refused ${file.name}: ${response.statusText}.`);
  return (await response.json()).name;
}

async function selectUploadedOption(node, comboWidget, name) {
  const type = node.comfyClass;
  const definitions = await (await api.fetchApi(`/object_info/${type}`)).json();
  const [, { options }] = definitions[type].input.required[comboWidget.name];
  const matchingOptions = options.filter((option) => `${option}/`.startsWith(`${name}/`));
  if (!matchingOptions.length) {
    throw new Error(`${name} holds nothing that ${node.title} can use.`);
  }
  comboWidget.options.values = options;
  // A directory of products that has a product list is described by it.
  const productList = matchingOptions.find((option) => /\.(csv|tsv|xlsx)$/i.test(option));
  const [previous, value] = [comboWidget.value, productList ?? matchingOptions[0]];
  comboWidget.value = value;
  comboWidget.callback?.(value);
  node.onWidgetChanged?.(comboWidget.name, value, previous, comboWidget);
}
