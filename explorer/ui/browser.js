// Browser side of BrowserBridge: key presses, the URL, downloads and the clipboard.

const TEXT_INPUTS = "input[type=text], input[type=search], textarea"
// Browsers rate-limit the History API.
const HISTORY_INTERVAL_MS = 150

// Yield all elements under `root`, including those in shadow roots.
function* iterDescendants(root) {
  for (const element of root.querySelectorAll("*")) {
    yield element
    if (element.shadowRoot) yield* iterDescendants(element.shadowRoot)
  }
}

function focusControl(root, name) {
  const widget = [...iterDescendants(root)].find(
    (element) => element.classList.contains(`control-${name}`) && element.checkVisibility())
  const input = widget?.shadowRoot.querySelector("input, select, button")
  input?.focus()
  if (input?.type == "text") input.setSelectionRange(input.value.length, input.value.length)
}

function getChangedKeys(firstQuery, secondQuery) {
  const [first, second] = [firstQuery, secondQuery].map((query) => new URLSearchParams(query))
  return [...first.keys(), ...second.keys()].filter((key) => first.get(key) != second.get(key))
}

// Give each state an entry in the browser's history, and report Back and Forward to Python.
function syncHistory(model, element, getUrl, signal) {
  let navigationCount = 0, confirmedNavigationCount = -1, wasContinuous = false, timer = null

  const writeUrl = () => {
    const [query, handledCount] = model.location
    if (handledCount != navigationCount) return
    const changedKeys = getChangedKeys(location.search, query)
    // The first query after a load or a navigation only normalizes the current entry.
    const isNormalization = confirmedNavigationCount != navigationCount
    confirmedNavigationCount = navigationCount
    if (!changedKeys.length) return
    const isContinuous = !isNormalization && changedKeys.every((key) => model.continuous_keys.includes(key))
    history[isNormalization || (isContinuous && wasContinuous) ? "replaceState" : "pushState"](null, "", getUrl())
    wasContinuous = isContinuous
  }
  const throttleWrite = () => {
    if (timer != null) return void (element.dataset.pending = "")
    delete element.dataset.pending
    writeUrl()
    timer = setTimeout(() => {
      timer = null
      if ("pending" in element.dataset) throttleWrite()
    }, HISTORY_INTERVAL_MS)
  }
  const onPopState = () => {
    wasContinuous = false
    model.send_msg({ query: location.search.slice(1), navigation_count: ++navigationCount })
  }
  model.on("location", throttleWrite)
  window.addEventListener("popstate", onPopState, { signal })
  writeUrl()
}

function handleKeys(model, appElement, signal) {
  // Focus that has nowhere else to go stays in the app. JupyterLab would give it to the cell, where
  // `x` cuts the cell.
  appElement.tabIndex = -1
  appElement.style.outline = "none"
  const focusApp = () => appElement.focus({ preventScroll: true })
  appElement.addEventListener("explorer-release-focus", focusApp, { signal })

  // Enter must not repeat a click, and a clicked widget may be redrawn or removed by its action.
  appElement.addEventListener("click", (event) => {
    const [target] = event.composedPath(), button = target.closest("button, [role=option]")
    if (event.detail && button && !button.popoverTargetElement) focusApp()
  }, { signal })
  // Enter in a text input submits it, and returns the keys to the app.
  appElement.addEventListener("keydown", (event) => {
    if (event.key != "Enter" || event.isComposing || !event.composedPath()[0].matches("input[type=text]")) return
    event.stopPropagation()
    focusApp()
  }, { signal })

  // A menu or slider keeps the keys only if the user reached it with Tab.
  let isTabNavigation = false
  document.addEventListener("pointerdown", () => (isTabNavigation = false), { capture: true, signal })
  appElement.addEventListener("input", (event) => {
    if (!isTabNavigation && event.composedPath()[0].matches("select")) setTimeout(focusApp)
  }, { signal })

  const onKeyDown = (event) => {
    const path = event.composedPath(), [target] = path
    if (event.key == "Tab") isTabNavigation = true
    // In a notebook, handle only the key presses that originate inside the app.
    if (!model.owns_page && !path.includes(appElement)) return
    const hasModifier = event.ctrlKey || event.metaKey
    const isCharacter = event.key?.length == 1 && !hasModifier && !event.altKey
    if (isCharacter && !model.owns_page) event.stopPropagation()
    const consumeEvent = () => (event.preventDefault(), event.stopPropagation())

    // JupyterLab ignores shortcuts from inside a Panel output, so forward its Save shortcut.
    if (!model.owns_page && hasModifier && event.key.toLowerCase() == "s") {
      if (!document.body.dispatchEvent(new KeyboardEvent("keydown", event))) consumeEvent()
      return
    }
    if (event.key == "Escape") {
      const menu = [...iterDescendants(appElement.shadowRoot)].find((element) => element.matches("details[open], :popover-open"))
      if (menu || target.matches("input, select, textarea")) {
        if (menu?.popover) menu.hidePopover()
        else menu?.removeAttribute("open")
        focusApp()
        return consumeEvent()
      }
    }
    if (target.matches(TEXT_INPUTS) || (target.matches("[role=slider]") && !isCharacter)) return
    if (target.matches("select, option")) {
      const isOpen = CSS.supports("selector(:open)") && target.closest("select").matches(":open")
      if (isTabNavigation || isOpen) return
      focusApp()
    }
    if (event.altKey || (event.key == "Enter" && target.matches("button, summary, tr, input"))) return
    const key = hasModifier ? `Ctrl+${event.shiftKey ? "Shift+" : ""}${event.key.toUpperCase()}` : event.key
    const targets = model.focus_targets
    const controlName = new Map(Object.entries(targets)).get(key) ?? targets.get?.(key)
    if (controlName) focusControl(appElement.shadowRoot, controlName)
    else if (model.keys.includes(key)) model.send_msg({ key })
    else if (!(isCharacter && target.matches("select"))) return
    consumeEvent()
  }
  document.addEventListener("keydown", onKeyDown, { capture: true, signal })
}

export function render({ model, view }) {
  const listeners = new AbortController()
  model.on("remove", () => listeners.abort())
  const getUrl = () => `${location.origin}${location.pathname}?${model.location[0]}`
  handleKeys(model, view.parent.el, listeners.signal)
  if (model.owns_page) syncHistory(model, view.el, getUrl, listeners.signal)

  model.on("msg:custom", async ({ download, content, copy }) => {
    if (download) {
      const bytes = Uint8Array.from(atob(content), (character) => character.charCodeAt(0))
      const href = URL.createObjectURL(new Blob([bytes]))
      Object.assign(document.createElement("a"), { href, download }).click()
      setTimeout(() => URL.revokeObjectURL(href), 60_000)
    } else {
      const text = copy ?? getUrl()
      try {
        await navigator.clipboard.writeText(text)
      } catch {
        prompt("Copy this:", text) // The Clipboard API needs a secure context and permission.
      }
    }
  })
  return document.createElement("span")
}
