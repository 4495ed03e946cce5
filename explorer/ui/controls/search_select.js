// Browser side of SearchSelect. The list is a popover, so that the card does not clip it.

const MARGIN_PX = 8

function createElement(name, properties, ...children) {
  const element = Object.assign(document.createElement(name), properties)
  element.append(...children)
  return element
}

export function render({ model }) {
  const search = createElement("input", {
    type: "search", placeholder: "Search", ariaLabel: "Search", role: "combobox", ariaExpanded: "true", autofocus: true,
  })
  const list = createElement("div", { role: "listbox", tabIndex: -1 })
  const popover = createElement("div", { popover: "auto" }, search, list)
  const button = createElement("button", { className: "select", ariaHasPopup: "listbox", popoverTargetElement: popover })
  const caption = createElement("span")
  let options = [], activeIndex = 0

  const updateButton = () => {
    caption.textContent = model.label
    button.title = button.textContent = model.items.find(([value]) => value == model.value)?.[1] ?? ""
    button.ariaLabel = `${model.label}: ${button.textContent}`
  }
  const activateOption = (index, block = "nearest") => {
    options[activeIndex]?.classList.remove("active")
    activeIndex = Math.max(0, Math.min(index, options.length - 1))
    options[activeIndex]?.classList.add("active")
    options[activeIndex]?.scrollIntoView({ block, container: "nearest" })
    search.ariaActiveDescendantElement = options[activeIndex] ?? null
  }
  const createOption = ([value, label]) => {
    const onclick = () => {
      popover.hidePopover()
      model.value = value
    }
    return createElement("div", { role: "option", ariaSelected: value == model.value, title: value, onclick }, label)
  }
  // An option matches if each word occurs in its value, label or group.
  const updateList = () => {
    const words = search.value.toLowerCase().split(/\s+/)
    const matches = model.items.filter((item) => words.every((word) => item.join(" ").toLowerCase().includes(word)))
    const groups = [...Map.groupBy(matches, ([, , group]) => group)].map(([group, items]) =>
      createElement("div", { role: "group", ariaLabel: group }, createElement("b", {}, group), ...items.map(createOption)))
    list.replaceChildren(...(groups.length ? groups : [createElement("b", {}, "No match")]))
    options = [...list.querySelectorAll("[role=option]")]
    activateOption(0)
  }
  // Open on the side of the button that has more space.
  const positionPopover = () => {
    const { left, top, bottom } = button.getBoundingClientRect(), isBelow = innerHeight - bottom > 0.6 * top
    Object.assign(popover.style, {
      left: `min(${left}px, 100vw - var(--popover-width) - ${MARGIN_PX}px)`,
      top: isBelow ? `${bottom + 2}px` : "auto",
      bottom: isBelow ? "auto" : `${innerHeight - top + 2}px`,
      maxHeight: `min(460px, ${(isBelow ? innerHeight - bottom : top) - MARGIN_PX}px)`,
    })
  }

  popover.addEventListener("beforetoggle", ({ newState }) => {
    if (newState != "open") return
    search.value = ""
    positionPopover()
    updateList()
    requestAnimationFrame(() => search.value || activateOption(options.findIndex((option) => option.ariaSelected == "true"), "center"))
  })
  search.addEventListener("input", updateList)
  search.addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key]
    if (step) activateOption(activeIndex + step)
    else if (event.key == "Enter" && !event.isComposing) options[activeIndex]?.click()
    else return
    event.preventDefault()
  })
  model.on(["value", "items", "label"], updateButton)
  updateButton()
  return createElement("div", { className: "field" }, caption, button, popover)
}
