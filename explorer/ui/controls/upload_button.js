// Browser side of UploadButton. Python requests each chunk, so no two share a websocket message.

// In base64 this stays well below Jupyter's limit of 10 MiB for a websocket message.
const CHUNK_BYTES = 3 << 20

export function render({ model }) {
  const input = Object.assign(document.createElement("input"), { type: "file", accept: model.accept })
  const label = Object.assign(document.createElement("label"), { className: "upload" })
  label.append(model.label, input)

  let file
  const sendChunk = (offset) => {
    const { name, size } = file
    const reader = new FileReader()
    reader.onload = () => model.send_msg({ name, size, offset, chunk: reader.result.split(",")[1] ?? "" })
    reader.readAsDataURL(file.slice(offset, offset + CHUNK_BYTES))
  }
  input.addEventListener("change", () => {
    if (!input.files.length) return
    file = input.files[0]
    input.value = "" // Otherwise choosing the same file again fires no event.
    sendChunk(0)
  })
  model.on("msg:custom", ({ offset }) => file && sendChunk(offset))
  model.on(["label", "accept"], () => ([label.firstChild.data, input.accept] = [model.label, model.accept]))
  return label
}
