// Browser side of Markup: displays HTML, and reports clicks on its data-act elements.

export function render({ model, view }) {
  const root = document.createElement("div")
  root.className = `markup ${model.kind}`
  const listeners = new AbortController()
  const releaseFocus = () => root.dispatchEvent(new CustomEvent("explorer-release-focus", { bubbles: true, composed: true }))
  let isPointerDown = false

  const update = () => {
    // A click is lost if its target is replaced between the press and the release.
    if (isPointerDown) return void (view.el.dataset.pending = "")
    delete view.el.dataset.pending
    const { activeElement } = root.getRootNode()
    const focusedAction = root.contains(activeElement) ? activeElement.dataset.act : null
    const scrollTop = root.querySelector(".scroll")?.scrollTop
    if (focusedAction) releaseFocus()
    root.innerHTML = model.html
    if (scrollTop) root.querySelector(".scroll")?.scrollTo(0, scrollTop)
    if (focusedAction) root.querySelector(`[data-act="${CSS.escape(focusedAction)}"]`)?.focus({ preventScroll: true })
  }
  const onPointerUp = () => isPointerDown && setTimeout(() => {
    isPointerDown = false
    if ("pending" in view.el.dataset) update()
  })
  root.addEventListener("pointerdown", (event) => (isPointerDown = !event.button))
  for (const type of ["pointerup", "pointercancel"]) {
    document.addEventListener(type, onPointerUp, { capture: true, signal: listeners.signal })
  }

  const sendAction = (event) => {
    const target = event.target.closest("[data-act]")
    if (!target) return
    if (target.tagName == "TR") releaseFocus() // The action may hide the row.
    if (target.role == "tab" && target.ariaSelected != "true") target.ariaBusy = true
    model.send_msg({ action: target.dataset.act })
  }
  root.addEventListener("click", sendAction)
  root.addEventListener("keydown", (event) => {
    if (event.key != "Enter" || event.target.tagName != "TR") return
    sendAction(event)
    event.stopPropagation()
  })

  model.on("remove", () => listeners.abort())
  model.on("html", update)
  update()
  view.el.dataset.shown = ""
  return root
}
