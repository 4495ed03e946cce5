// The number formats of core/formatting.py. A test compares the two.

function formatScore(value, digits) {
  if (!Number.isFinite(value)) return "–"
  // Python rounds an exact tie to the even digit; `toFixed` rounds it away from zero.
  const isTie = Math.abs(value * 2 ** (digits + 1)) % 2 == 1
  const rounded = isTie ? (2 * Math.round((value * 10 ** digits) / 2)) / 10 ** digits : value
  return rounded.toFixed(digits).replace("-", "−")
}

function formatPercent(fraction, digits = 0) {
  const [percent, resolution] = [100 * fraction, 10 ** -digits]
  if (0 < percent && percent < resolution / 2) return `<${formatScore(resolution, digits)}%`
  if (100 - resolution / 2 <= percent && percent < 100) return `>${formatScore(100 - resolution, digits)}%`
  return formatScore(percent, digits) + (Number.isFinite(percent) ? "%" : "")
}

const formatInteger = new Intl.NumberFormat("en").format
const formatCount = (count, noun) => `${formatInteger(count)} ${noun}${count == 1 ? "" : "s"}`

function formatCompactCount(count, digits = 3) {
  if (count < 10 ** (digits + 1)) return formatInteger(count)
  const options = { notation: "compact", maximumSignificantDigits: digits, roundingMode: "halfEven" }
  return count.toLocaleString("en", options).replace("K", "k").replace("B", "G")
}
