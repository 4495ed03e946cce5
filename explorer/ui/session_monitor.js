// Sets <body data-idle>, and blocks a display that has lost its server or kernel.
//
// Every change to the document, in either direction, is followed by a ping. Messages are handled in
// order, so an idle reply to the latest ping means that all results have arrived.

const HEARTBEAT_INTERVAL_MS = 2000
const RECONNECT_INTERVAL_MS = 1000
const FIRST_REPLY_TIMEOUT_MS = 1000
const REPLY_TIMEOUT_MS = 10_000
// So that the reply does not compete with the results of a gesture.
const INPUT_PING_DELAY_MS = 120
const MAX_ZOOM_DELAY_MS = 3000
const WIDGET_PROPERTIES = ["value", "value_throttled", "active"]
const KERNEL_NOTICE = [
  "Waiting for the kernel",
  "This output may be out of date. If no cell is running, run this cell again to reconnect it.",
]
const TIMEOUT_NOTICE = ["The server is not responding", "This page resumes when it does."]
const DISCONNECTED_NOTICE = [
  "Disconnected from the server",
  "This page reconnects when the server is back, and then saves any note that you were typing.",
]
const UNCONFIRMED_TEXT = "Your last action was not confirmed: check it then."

// Shared by all displays in the window, each of which may load its own copy of this module.
const shared = (globalThis[Symbol.for("explorer.sessions")] ??= { busyElements: new Set(), clients: new WeakMap() })

function setIdle(element, isIdle) {
  shared.busyElements[isIdle ? "delete" : "add"](element)
  document.body.dataset.idle = ![...shared.busyElements].some((busy) => busy == element || busy.isConnected)
}

function isDrawn(view) {
  const { model, el } = view
  if (!model.visible || model.css_classes.some((name) => name == "inactive" || name == "hidden")) return true
  if (model.type == "Pane") {
    return view.element_views.length == model.elements.length && view.element_views.every(isDrawn)
  }
  return view.frame ? view.has_finished() : !("pending" in el.dataset) && (model.class_name != "Markup" || "shown" in el.dataset)
}

function createNotice([heading, ...paragraphs]) {
  const notice = document.createElement("div")
  notice.className = "connection-notice"
  notice.role = "alert"
  notice.style.cssText = `position: absolute; inset: 0; z-index: 1000; display: grid; place-content: center;
    gap: 8px; padding: 0 10%; background: #f3f5f7eb; color: #1d2733; font: 14px system-ui, sans-serif; text-align: center`
  notice.append(Object.assign(document.createElement("strong"), { textContent: heading }))
  for (const textContent of paragraphs) notice.append(Object.assign(document.createElement("div"), { textContent }))
  return notice
}

// The URL holds the state, so a reload restores it. A static file is polled, because a request for
// the page would create a session.
async function reloadWhenReachable() {
  const url = document.querySelector("script[src*='static/js/bokeh']")?.src ?? location.href
  const options = { cache: "no-store", redirect: "manual", signal: AbortSignal.timeout(REPLY_TIMEOUT_MS) }
  const response = await fetch(url, options).catch(() => null)
  // A proxy answers 5xx or 404 while the server is down, and redirects if the login has expired.
  if (response && response.status < 404) location.reload()
  else setTimeout(reloadWhenReachable, RECONNECT_INTERVAL_MS)
}

// In a notebook Panel sends Python's changes back to it, where they would overwrite newer ones.
// It has no public way to prevent that.
function suppressEchoes(bokehDocument) {
  const manager = bokehDocument.roots().find((root) => root.type.endsWith("CommManager"))
  if (!manager || Object.hasOwn(manager, "_document_changed")) return
  const sendEvent = manager._document_changed.bind(manager)
  manager._document_changed = (event) => event.sync && sendEvent(event)
}

export function render({ model, view }) {
  const bokehDocument = view.model.document
  suppressEchoes(bokehDocument)
  const appView = view.parent
  if (!shared.clients.has(view.model)) shared.clients.set(view.model, { id: `c${Math.random()}`, sequence: 0 })
  const client = shared.clients.get(view.model)
  let changeCount = 1, pingedChangeCount = 0, inputCount = 0, pingedInputCount = 0, confirmedInputCount = 0
  let isConnected = false, isClosed = false, isPingInFlight = false, isSendingPing = false
  let notice, noticeTimer, confirmingChangeCount

  const showNotice = (texts) => {
    notice?.remove()
    notice = texts && createNotice(texts)
    appView.el.inert = Boolean(texts) || !(isConnected || model.is_served)
    if (notice) appView.el.after(notice)
  }
  const startReplyTimeout = (milliseconds) => {
    noticeTimer ??= setTimeout(() => showNotice(model.is_served ? TIMEOUT_NOTICE : KERNEL_NOTICE), milliseconds)
  }

  const sendPing = () => {
    if (isClosed) return
    isPingInFlight = isSendingPing = true
    pingedChangeCount = changeCount
    pingedInputCount = inputCount
    model.send_msg({ display: view.model.id, client: client.id, sequence: ++client.sequence })
    isSendingPing = false
    if (model.is_served) startReplyTimeout(REPLY_TIMEOUT_MS)
  }

  const confirmIdle = async () => {
    // A heartbeat must not restart the wait, which on a slow machine would then never end.
    if (confirmingChangeCount == changeCount) return
    const count = (confirmingChangeCount = changeCount)
    const isCurrent = () => !isClosed && count == changeCount && count == confirmingChangeCount
    // Bokeh reports a zoom only when the wheel has been still for a while.
    const isZooming = () => bokehDocument.interactive_duration() >= 0 && bokehDocument.interactive_duration() < MAX_ZOOM_DELAY_MS
    const isSettled = () => !isZooming() && isDrawn(appView)
    // Layout follows a change by a frame, and may itself report a new size.
    for (let drawnFrames = 0; drawnFrames < 3 && isCurrent(); drawnFrames = isSettled() ? drawnFrames + 1 : 0) {
      await new Promise(requestAnimationFrame)
    }
    if (isCurrent()) setIdle(view.el, true)
  }

  const onReply = () => {
    const { replies } = model
    const [sequence, isIdle] = (replies instanceof Map ? replies.get(client.id) : replies[client.id]) ?? []
    if (sequence != client.sequence || isClosed) return
    clearTimeout(noticeTimer)
    noticeTimer = null
    isConnected = true
    confirmedInputCount = pingedInputCount
    showNotice(null)
    if (!isIdle) {
      confirmingChangeCount = null
      return setIdle(view.el, false)
    }
    isPingInFlight = false
    if (changeCount != pingedChangeCount) return sendPing()
    document.dispatchEvent(new CustomEvent("explorer-confirmed", { detail: bokehDocument }))
    confirmIdle()
  }

  const onChange = (event) => {
    if (isSendingPing || event.model == view.model.data) return
    if (event.attr && !event.model.properties[event.attr].syncable) return
    changeCount++
    if (event.sync && (event.kind == "MessageSent" || WIDGET_PROPERTIES.includes(event.attr))) {
      inputCount++
      startReplyTimeout(REPLY_TIMEOUT_MS)
    }
    setIdle(view.el, false)
    if (isPingInFlight) return
    isPingInFlight = true
    setTimeout(sendPing, event.sync ? INPUT_PING_DELAY_MS : 0)
  }

  // Detects a silent loss of the connection, and lets Python poll the review list. A notebook's
  // kernel is pinged only when the user returns, so that it can stay idle.
  const sendHeartbeat = () => document.hidden || noticeTimer != null || (!model.is_served && isPingInFlight) || sendPing()
  const heartbeatTimer = model.is_served ? setInterval(sendHeartbeat, HEARTBEAT_INTERVAL_MS) : null
  const listeners = new AbortController()
  window.addEventListener("focus", sendHeartbeat, { signal: listeners.signal })
  appView.el.addEventListener("pointerenter", sendHeartbeat, { signal: listeners.signal })
  // Leaving the page also closes the socket, and a reload then would cancel the navigation.
  let isUnloading = false
  window.addEventListener("beforeunload", () => (isUnloading = true), { signal: listeners.signal })

  bokehDocument.on_change(onChange)
  bokehDocument.on_event("connection_lost", () => {
    if (isClosed) return
    isClosed = true
    clearTimeout(noticeTimer)
    setIdle(view.el, false)
    showNotice([...DISCONNECTED_NOTICE, ...(inputCount > confirmedInputCount ? [UNCONFIRMED_TEXT] : [])])
    setTimeout(reloadWhenReachable, isUnloading ? REPLY_TIMEOUT_MS : RECONNECT_INTERVAL_MS)
  })
  model.on("replies", onReply)
  model.on("remove", () => {
    isClosed = true
    clearTimeout(noticeTimer)
    clearInterval(heartbeatTimer)
    listeners.abort()
    bokehDocument.remove_on_change(onChange)
    setIdle(view.el, true)
  })

  setIdle(view.el, false)
  showNotice(null)
  if (!model.is_served) startReplyTimeout(FIRST_REPLY_TIMEOUT_MS)
  sendPing()
  return document.createElement("span")
}
