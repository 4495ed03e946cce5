// Pointer events are read from the DOM, because Bokeh drops a quick second click and a drag after a pause.

const isAdditive = (event) => event.shiftKey || event.ctrlKey || event.metaKey
const clamp = (value, low, high) => Math.min(Math.max(value, low), high)

function getDataPosition({ view }, { clientX, clientY }) {
  const { left, top } = view.el.getBoundingClientRect()
  return [view.frame.x_scale.invert(clientX - left), view.frame.y_scale.invert(clientY - top)]
}

function toggleCells(cells, keepsOthers) {
  const selected = new Set(keepsOthers ? state.cells : [])
  const isSelected = cells.every((cell) => state.cells?.has(cell)) && (keepsOthers || state.cells.size == cells.length)
  for (const cell of cells) isSelected ? selected.delete(cell) : selected.add(cell)
  setState({ cells: selected.size ? selected : null })
}

function onMatrixClick(event) {
  const [column, row] = getDataPosition(event.currentTarget, event).map(Math.round)
  const isOnCell = 0 <= row && row < classCount && 0 <= column && column < styles.matrix.columnCount
  if (isOnCell) toggleCells([row * columnCount + column], isAdditive(event))
}

function onGalleryClick(event) {
  const [[x, y], { corners, side, captionHeight }] = [getDataPosition(event.currentTarget, event), styles.gallery]
  const index = corners.findIndex(([left, top]) => left <= x && x < left + side && top <= y && y < top + side + captionHeight)
  const thumbnail = event.currentTarget.thumbnails[index]
  if (thumbnail) openTile(thumbnail.tile)
}

function onHistogramPress(press) {
  if (press.button) return
  const container = press.currentTarget
  const findBin = (event) => {
    const [x] = getDataPosition(container, event)
    return styles.histogram.edges.slice(1, -1).filter((edge) => edge <= x).length
  }
  const [startBin, oldBins] = [findBin(press), state.bins ?? []]
  const isOnlyBin = String(oldBins) == String(startBin)
  if (axis.categories) {
    const selected = new Set(isAdditive(press) || isOnlyBin ? oldBins : [])
    if (!selected.delete(startBin)) selected.add(startBin)
    return setState({ bins: selected.size ? [...selected].sort((left, right) => left - right) : null })
  }
  // A drag from the middle of the brush moves it, one from an end resizes it, and any other replaces it.
  const [first, last] = [oldBins[0], oldBins.at(-1)]
  const anchor = startBin == first ? last : startBin == last ? first : startBin
  const listeners = new AbortController()
  let currentBin = null
  addEventListener("pointermove", (event) => {
    const bin = findBin(event)
    if (bin == (currentBin ?? startBin)) return
    currentBin = bin
    const offset = clamp(bin - startBin, -first, binCount - 1 - last)
    const [low, high] = first < startBin && startBin < last ? [first + offset, last + offset] : [Math.min(anchor, bin), Math.max(anchor, bin)]
    setState({ bins: createRange(low, high + 1) })
  }, { signal: listeners.signal })
  addEventListener("pointercancel", () => listeners.abort(), { signal: listeners.signal })
  addEventListener("pointerup", () => {
    listeners.abort()
    if (currentBin == null) setState({ bins: isOnlyBin ? null : [startBin] })
  }, { signal: listeners.signal })
}

document.head.append(createElement("script", {}, await inflateText(findElement("#bokeh").textContent).text()))
await Promise.all(findElements(".plot:not([id^=saved-] *)").map(embedFigure))
setState({})

for (const container of findElements(":is(#matrix, #strata) .plot")) container.onclick = onMatrixClick
findElement("#histogram .plot")?.addEventListener("pointerdown", onHistogramPress, { capture: true })
findElement("#gallery .plot").onclick = onGalleryClick
findElement("#dialog").onclick = () => findElement("#dialog").close()
findElement("#errors").onclick = () => toggleCells(errorCells, false)
findElement("#previous").onclick = () => setState({ page: state.page - 1 })
findElement("#next").onclick = () => setState({ page: state.page + 1 })
document.onchange = () => setState({ page: state.page })
document.onkeydown = ({ key }) => {
  if (key == "Escape" && !findElement("#dialog").open) setState({ cells: null, bins: null })
}

await Promise.all(findElements("[id^=saved-] .plot").map(embedFigure))
document.body.dataset.ready = "yes"
