// Browser side of Dropdown.

export function render({ model, view }) {
  const [details, summary, menu] = ["details", "summary", "div"].map((name) => document.createElement(name))
  details.className = "markup"
  menu.className = "menu"
  menu.append(...model.get_child("objects"))
  details.append(summary, menu)
  const updateLabel = () => (summary.textContent = model.label)

  const onClick = (event) => {
    const path = event.composedPath(), isInside = path.includes(details)
    if (!details.open || (isInside && !path[0].matches("button"))) return
    if (isInside) details.dispatchEvent(new CustomEvent("explorer-release-focus", { bubbles: true, composed: true }))
    details.open = false
  }
  document.addEventListener("click", onClick)
  model.on("remove", () => document.removeEventListener("click", onClick))
  model.on("label", updateLabel)
  updateLabel()
  return details
}
