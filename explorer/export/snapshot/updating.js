// Assigns counts to the data sources of the figures, which Python rendered. Text enters the page as text nodes only.

const findElement = (selector) => document.querySelector(selector)
const findElements = (selector) => [...document.querySelectorAll(selector)]

function createElement(name, properties, ...children) {
  const element = Object.assign(document.createElement(name), properties)
  element.append(...children.flat())
  return element
}

function showConditionalElements(cardId, conditions) {
  for (const element of findElements(`#${cardId} [data-if]`)) element.hidden = !conditions[element.dataset.if]
}

async function embedFigure(container) {
  const views = await Bokeh.embed.embed_item(await inflateText(container.dataset.figure).json(), container)
  container.view = views.roots[0]
  // No stylesheet of the page or the figure reaches the element that receives pointer events.
  const rule = ".bk-events { outline: none !important; cursor: var(--pointer) !important }"
  container.view.canvas_view.events_el.append(createElement("style", {}, rule))
}

const getRenderer = (container, layerName) => container.view.model.renderers.find(({ name }) => name == layerName)

// `columns` is keyed by glyph property. The layer's other columns are kept if `keepsOthers`, so they must be equally long.
function setGlyphColumns(container, layerName, columns, { keepsOthers = false } = {}) {
  const { glyph, data_source: source } = getRenderer(container, layerName)
  const entries = Object.entries(columns).map(([name, column]) => [glyph[name].field ?? name, column])
  source.data = { ...(keepsOthers && source.data), ...Object.fromEntries(entries) }
  // HoloViews makes a constant of a style that has one distinct value.
  for (const field in columns) if (!glyph[field].field) glyph[field] = { field }
}

function setRectangles(container, layerName, boxes) {
  const [left, bottom, right, top] = createRange(0, 4).map((index) => boxes.map((box) => box[index]))
  setGlyphColumns(container, layerName, { left, bottom, right, top })
}

function updateMatrixFigure(container, style, matrix, values) {
  const { rowTotals, columnTotals } = sumMargins(matrix)
  const getRowFraction = (cell) => matrix[cell] / rowTotals[getRow(cell)]
  const getColumnFraction = (cell) => matrix[cell] / columnTotals[getColumn(cell)]
  const getFraction = values == "column" ? getColumnFraction : getRowFraction
  const { glyph, data_source: source } = getRenderer(container, "Cells")
  const cells = Array.from(source.data[glyph.x.field], (x, index) => source.data[glyph.y.field][index] * columnCount + x)
  const describeCell = (cell) => `${formatInteger(matrix[cell])} (${formatPercent(getRowFraction(cell), 1)} of the row, ${formatPercent(getColumnFraction(cell), 1)} of the column)`
  source.data = {
    ...source.data,
    [glyph.fill_color.field]: cells.map(getFraction),
    count: cells.map((cell) => matrix[cell]),
    description: cells.map(style.hasLabels ? describeCell : (cell) => formatInteger(matrix[cell])),
  }
  const formatCell = (cell) => {
    if (values != "counts") return formatPercent(getFraction(cell), style.percentDigits)
    return style.fitsCounts ? formatInteger(matrix[cell]) : formatCompactCount(matrix[cell], style.compactDigits)
  }
  const labelled = cells.filter((cell) => style.hasLabels && (style.labelsZeros || matrix[cell]))
  setGlyphColumns(container, "Values", {
    x: labelled.map(getColumn),
    y: labelled.map(getRow),
    text: labelled.map(formatCell),
    text_color: labelled.map((cell) => styles.textColours[+(getFraction(cell) >= styles.minDarkFraction)]),
  })
  const getOutline = (cell) => style.outline.map((offset, index) => offset + (index % 2 ? getRow(cell) : getColumn(cell)))
  setRectangles(container, "Selection", Array.from(state.cells ?? [], getOutline))
}

function updateMatrix() {
  const scopeBins = axis?.isFocus ? null : state.bins
  const [matrix, values] = [countMatrix(scopeBins), findElement("#values").value]
  const [total, errorCount] = [sum(matrix), sumCells(matrix, errorCells)]
  showConditionalElements("matrix", { row: values != "column", column: values == "column" })
  findElement("#matrix p").textContent =
    `${formatCount(errorCount, "error")}: ${formatPercent(errorCount / total, 1)} of ${formatCount(total, data.unit)}${scopeBins || saved.scope ? " in scope" : ""}.`
  updateMatrixFigure(findElement("#matrix .plot"), styles.matrix, matrix, values)
}

function updateSelection() {
  const parts = [
    saved.scope, saved.focus && { ...saved.focus, isFocus: true },
    state.cells && { ...describeCells(), isFocus: true, key: "cells" }, state.bins && { ...describeBrush(), isFocus: axis.isFocus, key: "bins" },
  ].filter(Boolean)
  const createChip = ({ label, isFocus, key }) => {
    const properties = key ? { onclick: () => setState({ [key]: null }) } : { title: "Fixed when this snapshot was saved" }
    return createElement(key ? "button" : "span", { className: isFocus ? "chip focus" : "chip", ...properties }, label)
  }
  const count = countSelected(state.bins)
  findElement("#selection").replaceChildren(
    ...(parts.length ? parts.map(createChip) : [createElement("span", { className: "muted" }, "Click a matrix cell, or drag across the histogram.")]),
    createElement("span", { id: "tally", className: "strong", role: "status" },
      formatCount(count, data.unit), parts.length ? ` (${formatPercent(count / data.record.evaluated, 1)} of all)` : ""),
    createElement("code", { id: "where" }, parts.map(({ text }) => text).join(" and ")),
    createElement("button", { onclick: () => setState(getSavedState()) }, "As saved"),
    createElement("button", { onclick: () => setState({ cells: null, bins: null }) }, "Clear"))
}

function updateHistogram() {
  const [container, { edges, barColour, brushColours }] = [findElement("#histogram .plot"), styles.histogram]
  const [bins, limit] = [createRange(0, binCount), container.view.model.y_range.end]
  const isBrushed = (bin) => state.bins?.includes(bin)
  const colours = bins.map((bin) => (state.bins ? brushColours[+isBrushed(bin)] : barColour))
  setGlyphColumns(container, "Counts", { fill_color: colours }, { keepsOthers: true })
  const counts = bins.map((bin) => (state.cells || saved.focus ? countSelected([bin]) : 0))
  setGlyphColumns(container, "Selection", { top: counts.map((count) => count && Math.max(count, limit / 200)) }, { keepsOthers: true })
  const [starts, ends] = [-1, 1].map((step) => bins.filter((bin) => isBrushed(bin) && !isBrushed(bin + step)))
  setRectangles(container, "Brush", starts.map((start, index) => [edges[start], 0, edges[ends[index] + 1], limit]))
}

function createChangeCell(change, [low, high, isSignificant] = []) {
  const text = (change >= 0 ? "+" : "") + formatScore(100 * change, 1)
  if (low == null) return createElement("td", { className: "muted" }, text)
  return createElement("td", {},
    createElement("span", { className: !isSignificant ? "" : change > 0 ? "better" : "worse" }, text),
    createElement("span", { className: "muted" }, ` ±${formatScore(50 * (high - low), 1)}`))
}

function updateStrata() {
  const { strata, intervals, omittedCount } = countStrata()
  findElements("#strata .item").forEach((item, index) => {
    item.hidden = index >= strata.length
    if (item.hidden) return
    const { name, title = name, matrix } = strata[index]
    item.querySelector("h3").textContent = `${title} · ${formatCompactCount(sum(matrix))}`
    updateMatrixFigure(item.querySelector(".plot"), styles.strata, matrix, "row")
  })
  const scores = strata.map(({ matrix }) => computeScores(matrix))
  const metrics = [["recall", "Recall", formatPercent], ["dice", "Dice", (value) => formatScore(value, 2)]]
  const header = metrics.flatMap(([, title]) => [...strata.map(({ name }, index) => (index ? name : `${title}: ${name}`)), "Δ, points"])
  const rows = createRange(0, classCount).map((row) => createElement("tr", {},
    createElement("td", { className: "text" }, createElement("i", { className: "swatch", style: `--c:${styles.classColours[row]}` }), labels[row]),
    metrics.flatMap(([metric, , formatValue]) => [
      ...scores.map((score) => createElement("td", {}, formatValue(score[metric][row]))),
      createChangeCell(scores.slice(1).at(-1)?.[metric][row] - scores[0][metric][row], intervals?.[metric].map((column) => column[row]))])))
  const headerRow = createElement("tr", {}, createElement("th", { className: "text" }, "Class"), header.map((title) => createElement("th", {}, title)))
  findElement("#strata table").replaceChildren(createElement("thead", {}, headerRow), createElement("tbody", {}, rows))
  const missingCount = sum(countMatrix([binCount]))
  findElement("#strata p").textContent = [
    intervals ? "±95%. Coloured if significant (p < 0.05, corrected); grey if there are too few blocks." : "The snapshot holds no intervals for this split, so the differences are not tested.",
    strata.length > 2 && `Δ is ${strata.at(-1).name} − ${strata[0].name}.`,
    omittedCount && `Smaller categories not shown: ${omittedCount}.`,
    missingCount && `${formatCompactCount(missingCount)} with no value are in no group.`,
  ].filter(Boolean).join(" ")
}

const createContext = (width, height) => new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true })
const parseColour = (colour) => [1, 3, 5].map((start) => parseInt(colour.slice(start, start + 2), 16))

// Looks up the colour of each pixel's key. A key with no colour shows the image.
function renderTile({ tile, layer, hasHighlight }) {
  const [height, width] = data.spatial ? tile.shape : [tile.image.height, tile.image.width]
  const context = createContext(width, height)
  context.drawImage(tile.image, 0, 0, width, height)
  const pixels = context.getImageData(0, 0, width, height)
  const highlight = hasSelection() ? styles.highlightColour : styles.errorColour
  const palette = tile.keys.map((key) => (hasHighlight && data.spatial && isHighlighted(key) ? highlight : styles.classColours[key[layer]]))
    .map((colour) => colour && parseColour(colour))
  for (let index = 0; index < width * height; index++) {
    const colour = palette[tile.keyIndices[data.spatial ? index : 0]]
    if (colour) pixels.data.set(colour, 4 * index)
  }
  context.putImageData(pixels, 0, 0)
  return context.canvas
}

function updateMosaic(container, { corners, side, pixelRatio }, thumbnails) {
  const source = getRenderer(container, "Mosaic").data_source
  const [mosaic] = source.data.image
  const [height, width] = mosaic.shape
  const context = createContext(width, height)
  context.scale(pixelRatio, pixelRatio)
  thumbnails.map(renderTile).forEach((image, index) => {
    const scale = side / Math.max(image.width, image.height)
    context.imageSmoothingEnabled = !data.spatial || scale * pixelRatio < 1
    context.drawImage(image, ...corners[index], scale * image.width, scale * image.height)
  })
  mosaic.set(new Uint32Array(context.getImageData(0, 0, width, height).data.buffer))
  source.change.emit()
  const getTexts = (name) => corners.map((_, index) => thumbnails[index]?.[name] ?? "")
  setGlyphColumns(container, "Titles", { text: getTexts("title") }, { keepsOthers: true })
  setGlyphColumns(container, "Subtitles", { text: getTexts("subtitle") }, { keepsOthers: true })
  const tooltips = getRenderer(container, "Thumbnails").data_source
  tooltips.data = { ...tooltips.data, description: getTexts("tooltip") }
  container.thumbnails = thumbnails
}

function createThumbnail({ tile, count }, layer) {
  const [{ truth, pred }] = tile.keys
  const [title, subtitle] = data.spatial ? [tile.title, `${formatInteger(count)} px`] : [styles.shortLabels[truth], `→ ${styles.shortLabels[pred]}`]
  const tooltip = `${tile.name}: ${data.spatial ? subtitle : `${labels[truth]} → ${labels[pred]}`}`
  return { tile, layer, hasHighlight: true, title, subtitle, tooltip }
}

function updateGallery() {
  const [layer, pageLength, isSelecting] = [findElement("#layer").value, styles.gallery.corners.length, hasSelection()]
  const ranking = tiles.map((tile) => ({ tile, count: countHighlighted(tile) }))
    .filter(({ count }) => count || data.spatial || !isSelecting).sort((left, right) => right.count - left.count)
  const pageCount = Math.max(Math.ceil(ranking.length / pageLength), 1)
  const total = isSelecting ? formatCount(countSelected(state.bins), `selected ${data.unit}`) : formatCount(sumCells(countMatrix(null), errorCells), "error")
  findElement("#gallery h2").textContent = data.spatial ? "Tiles" : "Images"
  findElement("#gallery .hint").textContent = `${formatInteger(tiles.length)} of ${formatCount(data.record.tiles, data.spatial ? "tile" : "image")} ` +
    `are included, with ${formatInteger(sum(ranking.map(({ count }) => count)))} of the ${total}`
  findElement("#page").textContent = `${state.page + 1} / ${pageCount}`
  findElement("#previous").disabled = state.page == 0
  findElement("#next").disabled = state.page == pageCount - 1
  showConditionalElements("gallery", {
    errors: data.spatial && !isSelecting, selected: data.spatial && isSelecting, images: !data.spatial, classes: layer != "image", empty: !ranking.length,
  })
  const entries = ranking.slice(state.page * pageLength, (state.page + 1) * pageLength)
  updateMosaic(findElement("#gallery .plot"), styles.gallery, entries.map((entry) => createThumbnail(entry, layer)))
}

function openTile(tile) {
  const panes = [["Image", "image"], ["Truth", "truth"], ["Prediction", "pred"], [hasSelection() ? "Selected" : "Errors", "image", true]]
  const thumbnails = panes.map(([title, layer, hasHighlight]) => ({ tile, layer, hasHighlight, title, tooltip: title }))
  findElement("#dialog h2").textContent = tile.name
  findElement("#dialog").showModal()
  updateMosaic(findElement("#dialog .plot"), styles.dialog, thumbnails.slice(0, styles.dialog.corners.length))
}

function setState(changes) {
  Object.assign(state, { page: 0 }, changes)
  updateSelection()
  updateMatrix()
  if (axis) updateHistogram()
  if (axis && !axis.isFocus) updateStrata()
  updateGallery()
}
