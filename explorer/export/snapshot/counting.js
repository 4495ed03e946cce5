// Count lookups. Every number is a sum over exact counts by bin, truth and prediction.

const createRange = (start, stop) => Array.from({ length: stop - start }, (_, index) => start + index)
const sum = (values) => values.reduce((total, value) => total + value, 0)

function inflateText(text) {
  const compressed = new Blob([Uint8Array.from(atob(text), (character) => character.charCodeAt(0))])
  return new Response(compressed.stream().pipeThrough(new DecompressionStream("deflate")))
}

const unpackArray = async ({ type, bytes }) => new globalThis[type](await inflateText(bytes).arrayBuffer())

const data = JSON.parse(document.getElementById("data").textContent)
const { saved, styles } = data
const { codes, labels } = data.classes
const axis = await inflateText(data.axis).json()
const [IN_BRUSH, IN_FOCUS, IN_SCOPE] = [1, 2, 4]
const classCount = codes.length
const columnCount = classCount + 1 // The last column counts unpredicted samples.
const cellCount = classCount * columnCount
const binCount = axis?.labels.length ?? 0 // One more slot counts missing values.
const focusFlag = saved.focus ? IN_FOCUS : 0

const getRow = (cell) => Math.floor(cell / columnCount)
const getColumn = (cell) => cell % columnCount
const isError = (cell) => getRow(cell) != getColumn(cell)
const errorCells = createRange(0, cellCount).filter(isError)

async function unpackTile(tile) {
  const [keys, counts, keyIndices] = await Promise.all([tile.keys, tile.counts, tile.keyIndices].map(unpackArray))
  const image = await createImageBitmap(await (await fetch(tile.image)).blob())
  const decodeKey = (key) => {
    const [pred, truth] = [getColumn(Math.floor(key / 8)), getColumn(getRow(key / 8))]
    return { flags: key % 8, truth, pred, cell: truth * columnCount + pred, bin: getRow(getRow(key / 8)) }
  }
  return { ...tile, keys: Array.from(keys, decodeKey), counts, keyIndices, image }
}

const tiles = await Promise.all(data.tiles.map(unpackTile))
const cubes = {}
for (const [flags, cube] of Object.entries(data.cubes)) cubes[flags] = await unpackArray(cube)

// `cells` is null or a Set of flat cell indices. `bins` is null or an ascending array of bin indices;
// the array `axis.savedBins` itself stands for the saved brush, which may cover parts of bins.
const getSavedState = () => ({ cells: saved.cells && new Set(saved.cellIndices), bins: saved.brush && axis.savedBins })
const state = { ...getSavedState(), page: 0 }

const hasSelection = () => Boolean(state.cells || state.bins || saved.scope || saved.focus)
const isSavedBrush = (bins) => Boolean(bins) && bins == axis?.savedBins
const getBrushKey = () => (isSavedBrush(state.bins) ? "saved" : `${state.bins[0]}-${state.bins.at(-1)}`)

function countMatrix(bins, flags = 0) {
  const cube = cubes[flags | (isSavedBrush(bins) ? IN_BRUSH : 0)]
  const matrix = new Float64Array(cellCount)
  for (const bin of bins && !isSavedBrush(bins) ? bins : createRange(0, binCount + 1)) {
    for (let cell = 0; cell < cellCount; cell++) matrix[cell] += cube[bin * cellCount + cell]
  }
  return matrix
}

const sumCells = (matrix, cells) => sum(cells ? Array.from(cells, (cell) => matrix[cell]) : matrix)
const countSelected = (bins) => sumCells(countMatrix(bins, focusFlag), state.cells)

function sumMargins(matrix) {
  const [rowTotals, columnTotals] = [Array(classCount).fill(0), Array(columnCount).fill(0)]
  matrix.forEach((count, cell) => {
    rowTotals[getRow(cell)] += count
    columnTotals[getColumn(cell)] += count
  })
  return { rowTotals, columnTotals }
}

function computeScores(matrix) {
  const { rowTotals, columnTotals } = sumMargins(matrix)
  const getDiagonal = (row) => matrix[row * columnCount + row]
  return {
    recall: rowTotals.map((total, row) => getDiagonal(row) / total),
    dice: rowTotals.map((total, row) => (2 * getDiagonal(row)) / (total + columnTotals[row])),
  }
}

// The groups of `compare_strata`, and the precomputed intervals of their difference, if any.
function countStrata() {
  const { bins } = state
  if (!bins) {
    const strata = axis.groups.map(([first, last, name]) => (
      { name, title: axis.categories ? name : `${axis.label} ${name}`, matrix: countMatrix(createRange(first, last + 1)) }))
    return { strata, intervals: axis.intervals.groups }
  }
  const intervals = axis.intervals[getBrushKey()]
  if (axis.categories && bins.length > 1) {
    const strata = bins.map((bin) => ({ name: axis.labels[bin], matrix: countMatrix([bin]) }))
    const largest = strata.toSorted((left, right) => sum(right.matrix) - sum(left.matrix)).slice(0, styles.strata.maxCount)
    return { strata: strata.filter((stratum) => largest.includes(stratum)), intervals, omittedCount: bins.length - largest.length }
  }
  const inside = countMatrix(bins)
  const outside = countMatrix(createRange(0, binCount)).map((count, cell) => count - inside[cell])
  const names = axis.categories && bins.length
    ? [{ name: `not ${axis.labels[bins[0]]}` }, { name: axis.labels[bins[0]] }]
    : [{ name: "outside", title: "Outside the brush" }, { name: "inside", title: "Inside the brush" }]
  return { strata: [outside, inside].map((matrix, index) => ({ ...names[index], matrix })), intervals }
}

function isHighlighted({ flags, cell, bin }) {
  if (!(flags & IN_SCOPE) || (flags & focusFlag) != focusFlag) return false
  if (!hasSelection()) return isError(cell)
  if (state.cells && !state.cells.has(cell)) return false
  return isSavedBrush(state.bins) ? Boolean(flags & IN_BRUSH) : !state.bins || state.bins.includes(bin)
}

const countHighlighted = (tile) => sum(tile.keys.map((key, index) => isHighlighted(key) * tile.counts[index]))

// Sets of cells and of categories are too many for a lookup table, so their clauses are joined here.
function describeCells() {
  const cells = [...state.cells].sort((left, right) => left - right)
  if (String(cells) == String(saved.cellIndices)) return saved.cells
  if (String(cells) == String(errorCells)) return { label: "All errors", text: "not correct" }
  const pairs = cells.map((cell) => [codes[getRow(cell)], codes[getColumn(cell)] ?? "'unpredicted'"])
  const label = `${labels[getRow(cells[0])]} → ${labels[getColumn(cells[0])]}`
  if (cells.length == 1) return { label, text: `truth == ${pairs[0][0]} and pred == ${pairs[0][1]}` }
  const literals = pairs.map((pair) => `(${pair.join(", ")})`).join(", ")
  return { label: `${label} and ${cells.length - 1} more`, text: `(truth, pred) in (${literals})` }
}

function describeBrush() {
  if (isSavedBrush(state.bins)) return saved.brush
  const joinBins = (texts) => state.bins.map((bin) => texts[bin]).join(", ")
  return axis.clauses[getBrushKey()] ?? { label: `${axis.label}: ${joinBins(axis.labels)}`, text: `${axis.name} in (${joinBins(axis.categories)})` }
}
