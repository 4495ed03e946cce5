// Browser side of TextEntry. A draft is text that Python has not confirmed.

function withDraftStorage(name, callback) {
  try {
    return callback(sessionStorage, `explorer-draft:${location.pathname}:${name}`)
  } catch {
    return null // Storage is unavailable in a sandboxed frame.
  }
}
const loadDraft = (name) => withDraftStorage(name, (storage, key) => JSON.parse(storage.getItem(key)))
const deleteDraft = (name) => withDraftStorage(name, (storage, key) => storage.removeItem(key))
const storeDraft = (name, draft) => withDraftStorage(name, (storage, key) => storage.setItem(key, JSON.stringify(draft)))

export function render({ model, view }) {
  const input = Object.assign(document.createElement("input"), { type: "text", spellcheck: Boolean(model.subject) })
  const caption = document.createElement("span")
  const label = document.createElement("label")
  label.append(caption, input)
  let isDirty = false, wasEdited = false, isAwaitingConfirmation = false

  const saveDraft = () => model.subject && storeDraft(model.draft_key, { subject: model.subject, value: input.value })
  const submitText = () => {
    isDirty = false
    isAwaitingConfirmation = true
    model.send_msg({ text: input.value })
    if (model.requires_enter) input.value = model.value
  }
  const update = () => {
    caption.textContent = model.label
    input.placeholder = model.placeholder
    if (isDirty) return void saveDraft()
    input.value = model.value
    // Submit the draft of the page that this one replaced.
    const draft = model.subject && !wasEdited && loadDraft(model.draft_key)
    if (draft && draft.subject == model.subject) {
      wasEdited = true
      input.value = draft.value
      submitText()
    }
  }

  input.addEventListener("input", () => {
    isDirty = wasEdited = true
    isAwaitingConfirmation = false
    saveDraft()
  })
  input.addEventListener("keydown", ({ key, isComposing }) => {
    if (key == "Enter" && !isComposing && (isDirty || model.requires_enter)) submitText()
  })
  input.addEventListener("blur", () => isDirty && !model.requires_enter && submitText())
  const onConfirmed = ({ detail }) => {
    if (detail != view.model.document || !isAwaitingConfirmation) return
    isAwaitingConfirmation = false
    deleteDraft(model.draft_key)
  }
  document.addEventListener("explorer-confirmed", onConfirmed)
  model.on("remove", () => document.removeEventListener("explorer-confirmed", onConfirmed))
  model.on(["value", "subject", "label", "placeholder"], update)
  update()
  return label
}
